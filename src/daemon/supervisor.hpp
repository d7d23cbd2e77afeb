#pragma once

namespace pulld::daemon {

// systemd starts the next pulld only when the main process has ended, but the old one must keep its
// connections. So under pulld.service the main process only supervises a child, which serves. It
// passes signals one way and notifications the other, and in a restart it ends alone.
//
// If the unit asks for that, this forks and returns only in the child. Call it with
// handled_signals() blocked, and before any thread exists.
void fork_under_supervisor();

}  // namespace pulld::daemon

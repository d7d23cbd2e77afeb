#pragma once

#include <cstddef>
#include <functional>

namespace pulld::config {
struct Settings;
}

namespace pulld::runtime {

// Deletes all that pulld has left in the runtime, and returns the number of pulls' leases among it.
// A private image's record is removed before its mark. No pulld may be serving. It throws
// std::runtime_error with a text for the operator, and never waits without a limit.
// `long_wait` runs before it waits for a stopped pull to settle.
std::size_t release_leases(const config::Settings& settings,
                           const std::function<void()>& long_wait);

}  // namespace pulld::runtime

#pragma once

#include <optional>
#include <string>

#include "services.hpp"

// Starts and stops pulld-watch. Pods start without it, so each returns what went wrong as a note
// for the operator, and throws nothing.
namespace pulld::setup {

// Restarts it if it runs on old files.
std::optional<std::string> start_watch(const Services& services);
std::optional<std::string> stop_watch(const Services& services);
// Does not wait for the job.
std::optional<std::string> queue_watch_job(const Services& services, const std::string& verb);

// Waits up to about 10 s until pulld has no private image that a kubelet could see past it.
std::optional<std::string> await_private_pulls(const Services& services,
                                               const Environment& environment,
                                               const std::string& socket, bool watch_was_on);

}  // namespace pulld::setup

#include "watch_service.hpp"

#include <fmt/core.h>

#include <chrono>
#include <stdexcept>

#include "watch_files.hpp"

namespace pulld::setup {

std::optional<std::string> start_watch(const Services& services) {
  try {
    services.systemctl({services.is_outdated(watch_unit) ? "restart" : "start", watch_unit});
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return fmt::format("pulld-watch did not start, and pods start without it: {}", error.what());
  }
}

std::optional<std::string> stop_watch(const Services& services) {
  try {
    services.systemctl({"stop", watch_unit});
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return fmt::format("pulld-watch did not stop: {}", error.what());
  }
}

std::optional<std::string> queue_watch_job(const Services& services, const std::string& verb) {
  try {
    services.systemctl({"--no-block", verb, watch_unit});
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return fmt::format("pulld-watch did not {}: {}", verb, error.what());
  }
}

std::optional<std::string> await_private_pulls(const Services& services,
                                               const Environment& environment,
                                               const std::string& socket, bool watch_was_on) {
  bool may_have_any = watch_was_on;
  const bool are_over = await(environment, std::chrono::seconds{10}, [&] {
    const DaemonReport daemon = environment.ask_daemon(socket);
    may_have_any = may_have_any || daemon.private_pulls > 0;
    // Without the runtime, pulld cannot know what an earlier run left there.
    const bool none_left = daemon.error ? services.stopped_cleanly("pulld.service")
                                        : daemon.runtime_reachable && daemon.private_pulls == 0;
    return none_left || !may_have_any;
  });
  if (are_over) return std::nullopt;
  return "pulld did not confirm that its private pulls are over, so an image fetched ahead may be "
         "visible to all pods. `ctr -n k8s.io leases ls` shows its name in the label pulld/image.";
}

}  // namespace pulld::setup

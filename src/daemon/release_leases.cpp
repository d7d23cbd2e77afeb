#include "release_leases.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <exception>

#include "configuration.hpp"
#include "pulld/base/text.hpp"
#include "pulld/runtime/release.hpp"
#include "pulld/server/listening_socket.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::daemon {

int release_leases(const config::Sources& sources) {
  const config::Loaded loaded = load_checked(sources);
  for (const config::Problem& problem : loaded.problems) {
    fmt::print(stderr, "{}\n", config::describe(problem));
  }
  if (!loaded.settings) return EXIT_FAILURE;
  // What matters is printed in plain words, and the log would only say it again.
  telemetry::log::configure(config::LogFormat::text, config::LogLevel::error);
  try {
    const Descriptor reserved = server::reserve_socket(loaded.settings->listen_socket);
    const std::size_t count = runtime::release_leases(*loaded.settings, [] {
      fmt::print(stderr,
                 "A pull with a login was stopped. Waiting about 30 s, to remove its image "
                 "if that still arrives.\n");
    });
    fmt::print("Released {} lease{}.\n", count, count == 1 ? "" : "s");
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    fmt::print(stderr, "pulld: cannot release the leases: {}\n", printable(error.what()));
    return EXIT_FAILURE;
  }
}

}  // namespace pulld::daemon

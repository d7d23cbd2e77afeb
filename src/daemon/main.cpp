#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <variant>

#include "command_line.hpp"
#include "configuration.hpp"
#include "daemon.hpp"
#include "pulld/config/render.hpp"
#include "release_leases.hpp"

namespace pulld::daemon {
namespace {

int check_config(const config::Sources& sources) {
  const config::Loaded loaded = load_checked(sources);
  for (const config::Problems& problems : {loaded.problems, loaded.refused_pre_pulls}) {
    for (const config::Problem& problem : problems) {
      fmt::print(stderr, "{}\n", config::describe(problem));
    }
  }
  // The settings are printed whenever pulld would run with them. The unit's reload relies on that.
  if (!loaded.settings) return EXIT_FAILURE;
  if (std::fputs(config::render(*loaded.settings).c_str(), stdout) < 0 ||
      std::fflush(stdout) != 0) {
    std::perror("pulld: writing the settings");
    return EXIT_FAILURE;
  }
  return loaded.refused_pre_pulls.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

// A core would hold registry credentials. The limit alone does not stop one that is piped to a
// collector such as systemd-coredump.
void forbid_core_dumps() {
  const rlimit none{};
  ::setrlimit(RLIMIT_CORE, &none);
  ::prctl(PR_SET_DUMPABLE, 0);
}

// The usual soft limit of 1024 leaves no room beside limits::connections.
void raise_descriptor_limit() {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

int run(const Options& options) {
  if (options.check_config) return check_config(options.sources);
  if (options.release_leases) return release_leases(options.sources);
  forbid_core_dumps();
  raise_descriptor_limit();
  // A log reader or a client that has gone is an error for one write, not the end of pulld.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  return serve(options);
}

}  // namespace
}  // namespace pulld::daemon

int main(int argc, char** argv) {
  using namespace pulld::daemon;
  const auto parsed = parse_command_line(argc, argv);
  if (const auto* exit = std::get_if<Exit>(&parsed)) return exit->code;
  return run(std::get<Options>(parsed));
}

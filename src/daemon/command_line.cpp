#include "command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <optional>
#include <string>

#include "pulld/base/text.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/duration.hpp"

namespace pulld::daemon {
namespace {

constexpr int usage_error = 2;

// Values stay text, so that the configuration judges a flag as it does the key.
void add_value(CLI::App& app, const std::string& name, const std::string& placeholder,
               std::optional<std::string>& value, const std::string& help) {
  const auto store = [&value](const std::string& text) { value = text; };
  app.add_option_function<std::string>(name, store, help)->type_name(placeholder)->take_last();
}

void declare(CLI::App& app, Options& options) {
  config::Flags& flags = options.sources.flags;
  add_value(app, "--config", "FILE", options.sources.file,
            "A PulldConfiguration or a KubeletConfiguration, in YAML or JSON");
  add_value(app, "--config-dir", "DIR", options.sources.drop_in_dir,
            "Drop-ins (*.conf, *.yaml, *.json) that override the file");
  CLI::Option* check =
      app.add_flag("--check-config", options.check_config,
                   "Print the effective settings, or what is wrong with them, and exit");
  app.add_flag("--release-leases", options.release_leases,
               "Free the disk that a stopped pulld holds in the runtime, and exit")
      ->excludes(check);
  // As for the kubelet, the bare flag means true.
  app.add_option_function<std::string>(
         "--serialize-image-pulls",
         [&flags](const std::string& text) { flags.serialize_image_pulls = text; },
         "One pull at a time, several, or as many as fill the link")
      ->expected(0, 1)
      ->default_str("true")
      ->option_text("[=true|false|auto]")
      ->take_last();
  add_value(app, "--max-parallel-image-pulls", "N", flags.max_parallel_image_pulls,
            "The most pulls at once");
  add_value(app, "--registry-qps", "N", flags.registry_qps,
            "Pulls started per second, 0 for no limit; the others wait");
  add_value(app, "--registry-burst", "N", flags.registry_burst,
            "Pulls that may start at once above that rate");
  add_value(app, "--container-runtime-endpoint", "unix://PATH", flags.container_runtime_endpoint,
            "The runtime's socket; by default containerd's, k3s's or CRI-O's");
  const auto store_timeout = [&options](const std::string& text) {
    const std::optional<Duration> timeout = config::parse_duration(text);
    if (!timeout || *timeout <= Duration{}) {
      throw CLI::ValidationError{"--hand-over-timeout", "it needs a time such as 90s or 2h"};
    }
    options.hand_over_timeout = *timeout;
  };
  app.add_option_function<std::string>(
         "--hand-over-timeout", store_timeout,
         "How long this process stays for its open calls after a hand-over; 1h by default")
      ->type_name("TIME")
      ->take_last();
  app.set_version_flag("--version", fmt::format("pulld {}", version()));
  app.footer(
      "Flags beat drop-ins, which beat the file. SIGHUP reloads the files,\n"
      "and SIGUSR2 hands over to a new process. See pulld(8).");
}

}  // namespace

std::variant<Options, Exit> parse_command_line(int argc, const char* const* argv) {
  CLI::App app{"Schedules a Kubernetes node's image pulls, between the kubelet and the runtime.",
               "pulld"};
  Options options{.arguments = {argv, argv + argc}};
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return Exit{app.exit(done)};
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "pulld: {}\nRun pulld --help for the flags.\n", printable(error.what()));
    return Exit{usage_error};
  }
  return options;
}

}  // namespace pulld::daemon

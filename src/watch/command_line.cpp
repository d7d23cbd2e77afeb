#include "command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "pulld/base/text.hpp"
#include "pulld/base/version.hpp"

namespace pulld::watch {
namespace {

Exit usage_error(std::string_view problem) {
  fmt::print(stderr, "pulld-watch: {}\nRun pulld-watch --help for the flags.\n",
             printable(problem));
  return {2};
}

}  // namespace

std::variant<Options, Exit> parse_command_line(int argc, const char* const* argv) {
  CLI::App app{"Tells pulld what this node's pods need, and writes its progress on them as events.",
               "pulld-watch"};
  const auto add = [&app](const std::string& name, const std::string& placeholder,
                          std::string& value, const std::string& help) {
    return app.add_option(name, value, help)->type_name(placeholder)->take_last();
  };
  Options options;
  std::string endpoint = "unix:///run/pulld/pulld.sock";
  add("--kubeconfig", "FILE", options.kubeconfig, "The kubelet's; it need not exist yet")
      ->required();
  add("--node-name", "NAME", options.node_name,
      "By default the client certificate's node, or else the host name");
  add("--endpoint", "unix://PATH", endpoint, "pulld's socket")->capture_default_str();
  add("--image-credential-provider-config", "PATH", options.provider_config,
      "The kubelet's: a file, or a folder of them");
  add("--image-credential-provider-bin-dir", "DIR", options.provider_bin_dir,
      "The kubelet's: where those plugins are");
  add("--root-dir", "DIR", options.root_dir, "The kubelet's: where its Docker config may be")
      ->capture_default_str();
  app.set_version_flag("--version", fmt::format("pulld-watch {}", version()));
  app.footer("See pulld-watch(8).");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return Exit{app.exit(done)};
  } catch (const CLI::ParseError& error) {
    return usage_error(error.what());
  }

  constexpr std::string_view scheme = "unix://";
  options.socket = endpoint.substr(endpoint.starts_with(scheme) ? scheme.size() : 0);
  if (!options.socket.starts_with('/')) {
    return usage_error("--endpoint must be unix:// and an absolute path");
  }
  return options;
}

}  // namespace pulld::watch

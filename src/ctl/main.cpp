#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <array>
#include <iostream>

#include "commands.hpp"
#include "completion.hpp"
#include "pulld/base/tree.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/duration.hpp"
#include "pulld/config/load.hpp"
#include "pulld/config/yaml.hpp"
#include "terminal.hpp"

namespace pulld::ctl {
namespace {

std::string socket_of(const std::string& endpoint) {
  constexpr std::string_view scheme = "unix://";
  std::string path = endpoint.substr(endpoint.starts_with(scheme) ? scheme.size() : 0);
  if (path.empty() || path.find("://") != std::string::npos) {
    throw Failure{Exit::usage, "--endpoint takes unix:///PATH, not " + endpoint};
  }
  constexpr std::size_t longest_path = 107;
  if (path.size() > longest_path) {
    throw Failure{Exit::usage, "--endpoint: a socket's path has at most 107 bytes"};
  }
  return path;
}

Duration pause_length(const std::string& text) {
  const auto duration = config::parse_duration(text);
  if (!duration || *duration <= Duration{}) {
    throw Failure{Exit::usage, "--for takes a duration such as 90s or 1h30m, not " + text};
  }
  return *duration;
}

setup::Mode mode_of(const std::string& name) {
  if (name == "auto") return setup::Mode::automatic;
  if (name == "observe") return setup::Mode::observe;
  if (name == "serial") return setup::Mode::serial;
  return name == "parallel" ? setup::Mode::parallel : setup::Mode::keep;
}

// The option is validated as the config key that it sets.
std::string metrics_address_problem(const std::string& address) {
  const std::string text =
      "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n"
      "metricsBindAddress: " +
      config::yaml::quote(address);
  const config::Problems problems = config::parse({{"", text}}).problems;
  return problems.empty() ? "" : problems.front().message;
}

CLI::Validator one_of(const std::vector<std::string>& choices) {
  return CLI::IsMember{choices};
}

// Adds --NAME and --no-NAME. The choice stays unset unless one of them is given.
std::array<CLI::Option*, 2> add_lasting_flag(CLI::App& app, const std::string& name,
                                             std::optional<bool>& choice, const char* description) {
  auto* on = app.add_flag_callback(
      "--" + name, [&choice] { choice = true; }, description);
  auto* off = app.add_flag_callback(
      "--no-" + name, [&choice] { choice = false; }, "Take back an earlier --" + name);
  return {on, off->excludes(on)};
}

// The filter is set only if the option is given, so that an empty value can be refused.
template <class Value>
CLI::Option* add_filter(CLI::App& app, const char* name, std::optional<Value>& filter,
                        const char* description) {
  return app.add_option_function<Value>(
      name, [&filter](const Value& value) { filter = value; }, description);
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", "pullctl " + std::string{version()});
    app_.footer("Exit codes: 0 done, 1 failed, 2 bad usage, 3 pulld is unreachable.");
    add_common_options(app_);
    add_reports();
    add_pull();
    add_steering();
    add_setup();
    add_doctor();
    add_completion();
    add_help();
  }

  Exit run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help) {
      return static_cast<Exit>(app_.exit(help));
    } catch (const CLI::ParseError& error) {
      throw Failure{Exit::usage, std::string{error.what()} + "; see --help"};
    }
    if (action_) return action_();
    std::cerr << app_.help();
    return Exit::usage;
  }

 private:
  void add_common_options(CLI::App& app) {
    app.add_option("--endpoint", endpoint_, "pulld's socket (default " + endpoint_ + ")")
        ->type_name("ENDPOINT")
        ->envname(&app == &app_ ? "PULLD_ENDPOINT" : "");
    app.add_option("-o,--output", output_, "Output format")
        ->check(one_of({"table", "json"}))
        // kubectl takes -o=json.
        ->transform([](const std::string& text) { return text.substr(text[0] == '=' ? 1 : 0); });
  }

  CLI::App& command(const char* name, const char* summary, std::function<Exit()> action) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    app.callback([this, chosen = std::move(action)] { action_ = chosen; });
    add_common_options(app);
    return app;
  }

  [[nodiscard]] Invocation invocation() const { return {socket_of(endpoint_), output_ == "json"}; }

  void add_pod_filter(CLI::App& app) {
    add_filter(app, "--pod", filters_.pod, "Only this pod's pulls")->type_name("[NAMESPACE/]NAME");
  }

  void add_period(CLI::App& app) {
    add_filter(app, "--since", filters_.since, "From this time on: 12h, 7d, 22:00 or 2026-12-30")
        ->type_name("TIME");
    add_filter(app, "--until", filters_.until, "Up to this time")->type_name("TIME");
  }

  void add_reports() {
    auto& status = command("status", "Show each pull, and why it waits", [this] {
      return watch_ ? watch_status(invocation(), filters_) : show_status(invocation(), filters_);
    });
    status.add_flag("-w,--watch", watch_, "Refresh every second");
    add_pod_filter(status);
    auto& history = command("history", "Show finished pulls, with their times, errors and pods",
                            [this] { return show_history(invocation(), filters_); });
    add_pod_filter(history);
    add_filter(history, "--image", filters_.image, "Only this image; without a tag, all its tags")
        ->type_name("IMAGE");
    add_period(history);
    add_filter(history, "--last", filters_.last, "How many to show (default 20, or all that match)")
        ->check(CLI::Range(1, 1'000'000));
    add_period(command("report", "Sum up how long pods waited, and what pulld saved and lost",
                       [this] { return show_report(invocation(), filters_); }));
    command("warm", "Show the pre-pulls and pins; fail unless every pre-pull is present",
            [this] { return show_warmth(invocation()); });
    command("config", "Show the settings in force", [this] { return show_config(invocation()); });
    command("version", "Show the versions of pullctl and pulld",
            [this] { return show_version(invocation()); });
  }

  void add_pull() {
    auto& app = command("pull", "Pull images, under the same rules as a pod's",
                        [this] { return pull(invocation(), pull_); });
    app.add_option("IMAGE", pull_.images, "Images to pull")->required();
    app.add_option("--priority", pull_.priority, "Overrides pulld's priority rules")
        ->check(one_of({"critical", "normal", "background"}));
    app.add_option("-n,--namespace", pull_.pod_namespace, "Apply this namespace's rules");
    auto* config = app.add_option("--docker-config", pull_.docker_config,
                                  "Take logins from this config.json; - is standard input");
    auto* user = app.add_option("-u,--username", pull_.username, "Log in as this user");
    auto* password =
        app.add_flag("--password-stdin")->description("Read the password from standard input");
    app.add_flag("--for-all-pods", pull_.for_all_pods,
                 "Let every pod use an image pulled with credentials; otherwise it stays private");
    config->type_name("FILE");
    user->needs(password)->excludes(config);
    password->needs(user);
  }

  void add_steering() {
    auto& app = command("cancel", "Cancel a pull by its id, its image or a pod that waits for it",
                        [this] { return cancel(invocation(), cancel_); });
    auto* target = app.add_option("TARGET", cancel_.id_or_image, "A pull's id, or an image");
    app.add_option("--pod", cancel_.pod, "Free this whole pod; pulls that others wait for go on")
        ->type_name("NAMESPACE/NAME")
        ->excludes(target);
    command("pause", "Start no new pull for a while",
            [this] { return pause_admissions(invocation(), pause_length(pause_for_)); })
        .add_option("--for", pause_for_, "How long (default 10m, at most 24h)")
        ->type_name("DURATION");
    command("resume", "End a pause", [this] { return pause_admissions(invocation(), {}); });
  }

  void add_node_options(CLI::App& app) {
    app.add_option("--root", setup_.common.root, "Work on a node image mounted here")
        ->check(CLI::Validator{CLI::ExistingDirectory}.description(""))
        ->type_name("DIR");
    app.add_option("--flavour", setup_.common.flavour, "The kind of node, if not the detected one")
        ->check(one_of(setup::flavour_names()));
  }

  setup::Environment prepare_node_command() {
    const bool named = endpoint_ != default_endpoint() && std::getenv("PULLD_ENDPOINT") == nullptr;
    if (named && Tree{setup_.common.root}.is_live()) {
      throw Failure{Exit::usage, "--endpoint does not apply: the socket comes from pulld's config"};
    }
    setup_.common.json = output_ == "json";
    setup_.mode = mode_of(mode_);
    return {.out = std::cout,
            .err = std::cerr,
            .ask_daemon = ask_daemon,
            .try_image_call = try_image_call};
  }

  void add_setup() {
    auto& app = command("setup", "Put pulld between this node's kubelet and its runtime", [this] {
      return static_cast<Exit>(setup::run_setup(setup_, prepare_node_command()));
    });
    add_node_options(app);
    auto* mode = app.add_option("--mode", mode_, "How to schedule, if not as the kubelet did");
    auto* metrics = app.add_option_function<std::string>(
        "--metrics-address", [this](const std::string& value) { setup_.metrics_address = value; },
        "Where to serve metrics; empty turns them off");
    auto* lift = app.add_flag("--lift-download-limit", setup_.lift_download_limit,
                              "Let containerd 2.1+ run more than three downloads across all pulls");
    const auto [tune, untune] =
        add_lasting_flag(app, "tune-runtime", setup_.tune_runtime,
                         "Lift the download limit, and unpack in parallel where it is safe");
    const auto [parts, no_parts] =
        add_lasting_flag(app, "fetch-in-parts", setup_.fetch_in_parts,
                         "Let containerd 2.1+ fetch a layer over many connections; needs "
                         "registries that take Range");
    auto* unwatch = app.add_flag_callback(
        "--no-watch-pods", [this] { setup_.watch_pods = false; },
        "Leave pulld-watch off: nothing is fetched ahead, and pods get no events");
    auto* watch = app.add_flag_callback(
        "--watch-pods", [this] { setup_.watch_pods = true; },
        "Take back an earlier --no-watch-pods");
    watch->excludes(unwatch);
    mode->check(one_of({"auto", "serial", "parallel", "observe"}));
    metrics->type_name("IP:PORT")->check(metrics_address_problem);
    auto* kubelet = app.add_flag("--restart-kubelet", setup_.restart_kubelet,
                                 "Restart the kubelet if it needs to");
    auto* runtime = app.add_flag("--restart-runtime", setup_.restart_runtime,
                                 "Restart the runtime if it needs to");
    auto* dry_run =
        app.add_flag("--dry-run", setup_.dry_run, "Show the changes as a diff and make none");
    auto* undo = app.add_flag("--undo", setup_.undo, "Restore every file that setup changed");
    auto* refresh = app.add_flag(
        "--refresh", setup_.refresh,
        "Update setup's copies of the kubelet's settings, as its unit does at each start");
    refresh->excludes(undo, kubelet, runtime, dry_run);
    for (CLI::Option* action : {undo, refresh}) {
      action->excludes(mode, metrics, lift, tune, untune, parts, no_parts, watch, unwatch);
    }
  }

  void add_doctor() {
    add_node_options(command("doctor", "Name what is wrong on this node, and the fix", [this] {
      return static_cast<Exit>(setup::run_doctor(setup_.common, prepare_node_command()));
    }));
  }

  void add_completion() {
    command("completion", "Print the shell completion script",
            [] {
              print(bash_completion);
              return Exit::ok;
            })
        .add_option("SHELL")
        ->required()
        ->check(one_of({"bash"}));
  }

  void add_help() {
    command("help", "Print the commands, or one command's options", [this] {
      const auto named = app_.get_subcommands(
          [this](const CLI::App* command) { return command->get_name() == topic_; });
      if (named.empty() && !topic_.empty()) {
        throw Failure{Exit::usage, "there is no command " + topic_ + "; see --help"};
      }
      app_.clear();  // Otherwise CLI11 would print the help of the help command.
      print(named.empty() ? app_.help() : named.front()->help("pullctl"));
      return Exit::ok;
    }).add_option("COMMAND", topic_);
  }

  static std::string default_endpoint() { return "unix://" + config::Settings{}.listen_socket; }

  CLI::App app_{"See and steer the image pulls on this node.", "pullctl"};
  std::function<Exit()> action_;
  std::string endpoint_ = default_endpoint();
  std::string output_;
  bool watch_ = false;
  Filters filters_;
  PullOptions pull_;
  CancelOptions cancel_;
  std::string pause_for_ = "10m";
  setup::SetupOptions setup_;
  std::string mode_;
  std::string topic_;
};

}  // namespace
}  // namespace pulld::ctl

int main(int argc, char** argv) {
  using namespace pulld::ctl;
  try {
    return static_cast<int>(CommandLine{}.run(argc, argv));
  } catch (const Failure& failure) {
    complain(failure.what());
    return static_cast<int>(failure.code());
  } catch (const std::exception& error) {
    complain(error.what());
    return static_cast<int>(Exit::failed);
  }
}

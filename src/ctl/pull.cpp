#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <system_error>
#include <utility>

#include "client.hpp"
#include "commands.hpp"
#include "docker_config.hpp"
#include "json.hpp"
#include "pulld/base/files.hpp"
#include "pulld/base/text.hpp"
#include "terminal.hpp"
#include "views.hpp"

namespace pulld::ctl {
namespace {

using Logins = std::map<std::string, Credentials>;  // By image.

constexpr std::size_t largest_secret_file = mebibyte;

// /dev/stdin is not used, as it cannot be opened on a socket or on another user's pipe.
std::string read_standard_input() {
  if (::isatty(STDIN_FILENO) != 0) {
    throw Failure{Exit::usage, "pipe the credentials in: a terminal would show them"};
  }
  std::string text(largest_secret_file + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stdin));
  if (text.size() > largest_secret_file) throw Failure{Exit::usage, "standard input is too long"};
  return text;
}

image::Reference reference_of(const std::string& name) {
  auto reference = image::parse_reference(name);
  if (!reference) throw Failure{Exit::usage, redact_name(name) + " is not an image's name"};
  return *reference;
}

Logins password_logins(const PullOptions& options) {
  std::string password = read_standard_input();
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (password.empty()) throw Failure{Exit::usage, "there is no password on standard input"};
  Logins logins;
  for (const std::string& name : options.images) {
    if (reference_of(name).registry != reference_of(options.images.front()).registry) {
      throw Failure{Exit::usage, "one password is for one registry; use --docker-config"};
    }
    logins[name] = {.username = options.username, .password = password};
  }
  return logins;
}

Logins docker_config_logins(const PullOptions& options) {
  const bool piped = options.docker_config == "-";
  const std::string source = piped ? "standard input" : options.docker_config;
  std::string text;
  try {
    text = piped ? read_standard_input() : read_file(source, largest_secret_file);
  } catch (const std::system_error& error) {
    throw Failure{Exit::usage, error.what()};
  }
  Logins logins;
  for (const std::string& name : options.images) {
    if (const auto login = find_login(text, source, reference_of(name))) {
      logins[name] = *login;
    } else {
      complain(fmt::format("{} has no login for {}; pulling it without one", source, name));
    }
  }
  return logins;
}

Logins gather_logins(const PullOptions& options) {
  if (options.username.empty() && options.docker_config.empty()) return {};
  ::prctl(PR_SET_DUMPABLE, 0);  // A core dump would hold the credentials.
  return options.username.empty() ? docker_config_logins(options) : password_logins(options);
}

// An older pulld would take the login and open the image to every pod, so none is sent to it.
void require_privacy(const api::Daemon& daemon) {
  if (daemon.can_keep_private()) return;
  const std::string cause =
      daemon.runtime_reachable()
          ? "that needs a recent pulld that calls containerd itself and gets its progress data"
          : "it does not reach the runtime at " + daemon.runtime_socket();
  throw Failure{Exit::failed,
                "nothing was pulled, as pulld cannot keep an image private here: " + cause +
                    ". With --for-all-pods every pod on this node can use the image, without "
                    "credentials"};
}

// A pod's name cannot hold a colon.
std::string caller_name() {
  return fmt::format("pullctl:{}", ::getpid());
}

api::PullRequest pull_request(const std::string& image, const PullOptions& options,
                              const Logins& logins) {
  api::PullRequest request;
  request.set_image(image);
  request.set_priority(options.priority);
  request.set_for_all_pods(options.for_all_pods);
  request.mutable_pod()->set_pod_namespace(printable(options.pod_namespace));
  request.mutable_pod()->set_name(caller_name());
  if (const auto found = logins.find(image); found != logins.end()) {
    api::Login& login = *request.mutable_login();
    login.set_username(found->second.username);
    login.set_password(found->second.password);
    login.set_auth(found->second.auth);
    login.set_identity_token(found->second.identity_token);
    login.set_registry_token(found->second.registry_token);
  }
  return request;
}

PullOutcome outcome_of(const std::string& name, const rpc::Reply& reply) {
  const std::string image = redact_name(name);
  if (!reply.status.ok()) return {.image = image, .error = reply.status.message};
  api::PullResponse response;
  if (!response.ParseFromString(reply.body)) {
    return {.image = image, .error = "pulld's answer does not parse"};
  }
  return {
      .image = image, .image_ref = response.image_ref(), .kept_private = response.kept_private()};
}

std::string who_can_use(const PullOutcome& outcome, const PullOptions& options) {
  if (options.for_all_pods) return "every pod on this node can use it, without credentials";
  if (outcome.kept_private) {
    return "kept private; a pod still needs its own credentials, and crictl does not list it";
  }
  return "the node has it already, so it is not kept private; only --for-all-pods would replace it";
}

// Live lines on a terminal; elsewhere a line on standard error for each change of state.
class Progress {
 public:
  explicit Progress(bool json) : json_{json}, live_{!json && current_screen().columns} {}

  void update(const api::StatusResponse& status) {
    if (live_) return lines_.show(pulls_view(status, current_screen()));
    for (const api::ActivePull& pull : status.pulls()) {
      if (std::exchange(states_[pull.id()], pull.state()) == pull.state()) continue;
      const std::string why = pull.explanation().empty() ? "" : ", " + pull.explanation();
      complain(fmt::format("{}: {}{}", pull.image(), pull.state(), why));
    }
  }

  void finish(const PullOutcome& outcome) {
    if (json_) return;
    if (live_) lines_.show({});
    if (outcome.error) return complain(outcome.image + ": " + *outcome.error);
    print(printable(outcome.image + " " + outcome.image_ref) + "\n");
  }

 private:
  bool json_;
  bool live_;
  LiveLines lines_;
  std::map<std::uint64_t, std::string> states_;
};

}  // namespace

Exit pull(const Invocation& invocation, const PullOptions& options) {
  const Logins logins = gather_logins(options);
  Client client{invocation.socket};
  api::StatusRequest own_pulls;
  own_pulls.set_pod_name(caller_name());
  const auto status = [&] { return client.call<api::StatusResponse>("Status", own_pulls); };
  // A runtime's error can be Unavailable too, so only Status tells that pulld is away.
  const api::Daemon daemon = status().daemon();
  if (!logins.empty() && !options.for_all_pods) require_privacy(daemon);

  Progress progress{invocation.json};
  std::vector<PullOutcome> outcomes(options.images.size());
  std::size_t running = outcomes.size();
  bool failed = false;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const std::string request =
        pull_request(options.images[i], options, logins).SerializeAsString();
    client.start("Pull", request, [&, i](const rpc::Reply& reply) {
      outcomes[i] = outcome_of(options.images[i], reply);
      failed = failed || outcomes[i].error;
      progress.finish(outcomes[i]);
      if (!outcomes[i].error && logins.contains(options.images[i])) {
        complain(outcomes[i].image + ": " + who_can_use(outcomes[i], options));
      }
      --running;
    });
  }
  while (running > 0) {
    client.wait(std::chrono::milliseconds{250});
    if (running > 0) progress.update(status());
  }

  progress.update({});
  if (invocation.json) print(to_json(outcomes));
  if (failed) status();
  return failed ? Exit::failed : Exit::ok;
}

}  // namespace pulld::ctl

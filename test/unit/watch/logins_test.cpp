#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <deque>
#include <fstream>

#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/wait.hpp"
#include "watch/document.hpp"
#include "watch/logins/finder.hpp"

namespace pulld::watch {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;
using test::contains;

struct Loop {
  void run_until(const std::function<bool()>& condition) {
    test::wait_for("the event loop", [&] {
      io.restart();
      io.poll();
      return condition();
    });
  }

  Result<std::string> run_plugin(const PluginCommand& command, Duration limit = test::patience) {
    std::optional<Result<std::string>> result;
    const PluginRun run{io, command, "input",
                        [&result](const Result<std::string>& output) { result = output; }, limit};
    run_until([&result] { return result.has_value(); });
    return *result;
  }

  boost::asio::io_context io;
};

PluginCommand shell(const std::string& script) {
  return {.program = "sh", .arguments = {"-c", script}, .environment = {{"HOME", "own"}}};
}

TEST_CASE_METHOD(Loop, "a plugin gets its input and variables, and no other descriptor") {
  const test::TempDir dir;
  const std::ofstream inheritable{dir / "ours"};
  CHECK(*run_plugin(shell("cat; echo $HOME; ls -l /proc/$$/fd | grep -c ours; true")) ==
        "inputown\n0\n");
}

TEST_CASE_METHOD(Loop, "a plugin's failure is named, without its output") {
  CHECK(run_plugin(shell("echo secret; echo secret >&2; exit 3")).problem() ==
        "sh exited with status 3");
  CHECK(run_plugin(shell("kill -9 $$")).problem() == "sh was killed by signal 9");
  CHECK_THAT(run_plugin({.program = "/nowhere"}).problem(), contains("/nowhere cannot be run"));
  CHECK_THAT(run_plugin({.program = "yes"}).problem(), contains("printed over"));
  CHECK_THAT(run_plugin(shell("sleep 1000"), 1ms).problem(), contains("did not end within 1ms"));
}

class HeldApi final : public Api {
 public:
  void send(ApiRequest request, Done done) override {
    paths.push_back(request.path);
    waiting.push_back(std::move(done));
  }

  void reply(const ApiReply& answer) {
    REQUIRE_FALSE(waiting.empty());
    const Done done = std::move(waiting.front());
    waiting.pop_front();
    done(answer);
  }

  Texts paths;
  std::deque<Done> waiting;
};

std::string docker_config(const std::string& key, const std::string& user) {
  return fmt::format(R"({{"auths":{{"{}":{{"username":"{}"}}}}}})", key, user);
}

ApiReply secret(const std::string& key, const std::string& user) {
  return {.status = 200,
          .body = R"({"type":"kubernetes.io/dockerconfigjson","data":{".dockerconfigjson":")" +
                  encode_base64(docker_config(key, user)) + R"("}})"};
}

struct Finder : Loop {
  Finder() { std::filesystem::create_directory(dir / "providers"); }

  void add_pod(const std::string& uid, const std::string& pod_namespace, const Texts& secrets) {
    REQUIRE(pods.put({.kind = PodDigest::Kind::live,
                      .id = {uid, pod_namespace, "web"},
                      .pull_secrets = secrets}));
  }

  // The plugin's user is its first argument. It notes each request in the file "runs".
  void add_provider(const std::string& name, const std::string& key_type,
                    const std::string& more_config = "") const {
    test::write_file(dir / name, fmt::format(R"(#!/bin/sh
cat >>"$RUNS"
echo '{{"kind":"CredentialProviderResponse","apiVersion":"credentialprovider.kubelet.k8s.io/v1",
"cacheKeyType":"{}","auth":{{"*.io":{{"username":"'$1'"}}}}}}')",
                                             key_type));
    std::filesystem::permissions(dir / name, std::filesystem::perms::owner_all);
    test::write_file(dir / "providers" / (name + ".yaml"),
                     fmt::format(R"(
kind: CredentialProviderConfig
providers:
- name: {0}
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  matchImages: [a.io]
  defaultCacheDuration: 1h
  args: [{0}]
  env: [{{name: RUNS, value: {1}}}]
  {2})",
                                 name, (dir / "runs").string(), more_config));
  }

  std::string runs() const { return test::read_file(dir / "runs"); }

  void ask(const std::string& image, const std::string& uid = "") {
    finder.find(image, uid, [this](const FoundLogins& found) {
      std::string users;
      for (const Login& login : found.logins) {
        users += login.username + (login.for_any_pod ? " " : "(private) ");
      }
      answers.push_back(users + found.problem);
    });
  }

  const Texts& await_answers(std::size_t count) {
    run_until([&] { return answers.size() >= count; });
    return answers;
  }

  test::TempDir dir;
  HeldApi api;
  PodTable pods{{.changed = [](const std::string&) {}, .left = [](const PodName&) {}}};
  NodeLoginSources sources{{dir / "config.json"}, dir / "providers", dir.path()};
  LoginFinder finder{io, api, pods, sources, test::patience};
  Texts answers;
};

TEST_CASE_METHOD(Finder, "logins come from the secrets, the Docker config and then the plugins") {
  add_provider("plugin", "Registry");
  test::write_file(dir / "config.json", docker_config("a.io/team/app", "node"));
  add_pod("u", "shop", {"broad", "missing", "narrow", "other"});
  ask("a.io/team/app:1", "u");
  api.reply(secret("a.io", "broad"));
  api.reply({.status = 404, .problem = "not found"});
  api.reply(secret("a.io/team", "narrow"));
  api.reply(secret("b.io", "other"));
  CHECK(await_answers(1)[0] == "narrow(private) broad(private) node plugin ");
  CHECK(runs() == R"({"kind":"CredentialProviderRequest","apiVersion":)"
                  R"("credentialprovider.kubelet.k8s.io/v1","image":"a.io/team/app"})"
                  "\n");

  ask("a.io/team/app:1");
  ask("a.io/team/app:1", "unknown");
  ask("b.io/unmatched");
  ask("Not Valid");
  CHECK(Texts(answers.begin() + 1, answers.end()) == Texts{"node plugin ",
                                                           "node plugin the pod is not known", "",
                                                           "the image's name is not valid"});
}

TEST_CASE_METHOD(Finder, "a secret is read once for its namespace, and for no other") {
  add_pod("one", "shop", {"login"});
  add_pod("two", "shop", {"login"});
  add_pod("without", "shop", {});
  add_pod("stranger", "bank", {"login"});
  ask("a.io/x", "one");
  ask("a.io/y", "two");
  api.reply(secret("a.io", "shop"));
  ask("a.io/z", "two");
  ask("a.io/x", "without");
  ask("a.io/x", "stranger");
  api.reply({.status = 404, .problem = "not found"});
  CHECK(answers == Texts{"shop(private) ", "shop(private) ", "shop(private) ", "", ""});
  CHECK(api.paths ==
        Texts{"/api/v1/namespaces/shop/secrets/login", "/api/v1/namespaces/bank/secrets/login"});
}

TEST_CASE_METHOD(Finder, "a 403 is tried again, but not for ever") {
  const std::size_t refusals = GENERATE(1, 6);
  add_pod("u", "shop", {"login"});
  ask("a.io/x", "u");
  while (answers.empty()) {
    run_until([this] { return !api.waiting.empty(); });
    api.reply(api.paths.size() <= refusals ? ApiReply{.status = 403, .problem = "forbidden"}
                                           : secret("a.io", "shop"));
  }
  CHECK(answers == Texts{refusals == 1 ? "shop(private) " : "the secret shop/login: forbidden"});
}

TEST_CASE_METHOD(Finder, "a query that runs out of time is answered once, with what there is") {
  test::write_file(dir / "config.json", docker_config("a.io", "node"));
  add_pod("u", "shop", {"slow"});
  LoginFinder hasty{io, api, pods, sources, 1ms};
  hasty.find("a.io/x", "u", [this](const FoundLogins& found) {
    answers.push_back(found.logins.at(0).username + ", " + found.problem);
  });
  await_answers(1);
  api.reply(secret("a.io", "late"));
  CHECK(answers == Texts{"node, the secret slow gave no answer within 1ms"});
}

TEST_CASE_METHOD(Finder, "queries that come together share a plugin's run if its answer allows") {
  const auto [key_type, run_count] =
      GENERATE(table<std::string, int>({{"Registry", 1}, {"Image", 2}}));
  add_provider("plugin", key_type);
  for (const char* image : {"a.io/x:1", "a.io/y", "a.io/x:2", "a.io/y"}) ask(image);
  CHECK(await_answers(4) == Texts(4, "plugin "));
  CHECK(std::ranges::count(runs(), '\n') == run_count);
}

TEST_CASE_METHOD(Finder, "a plugin that wants service account tokens gives nothing to every pod") {
  SECTION("it requires one, and is not run") {
    add_provider("plugin", "Global", "tokenAttributes: {requireServiceAccount: true}");
    ask("a.io/x");
    CHECK_THAT(await_answers(1)[0], contains("needs a service account token"));
    CHECK(runs().empty());
  }
  SECTION("it can do without, and its login is private") {
    add_provider("plugin", "Global", "tokenAttributes: {requireServiceAccount: false}");
    ask("a.io/x");
    CHECK(await_answers(1)[0] == "plugin(private) ");
  }
}

TEST_CASE_METHOD(Finder, "a plugin that fails leaves the others' logins") {
  add_provider("bad", "Unknown");
  add_provider("good", "Image");
  ask("a.io/x");
  CHECK_THAT(await_answers(1)[0], contains("good the output of") && contains("cacheKeyType"));
}

TEST_CASE_METHOD(Finder, "a provider's name cannot lead out of its folder") {
  test::write_file(dir / "providers/a.yml",
                   "kind: CredentialProviderConfig\nproviders:\n- name: ../x");
  ask("a.io/x");
  CHECK_THAT(await_answers(1)[0], contains("a.yml:3: a provider is not valid: its name"));
}

}  // namespace
}  // namespace pulld::watch

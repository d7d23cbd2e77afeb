#include <nlohmann/json.hpp>

#include "console.hpp"
#include "pulld/base/version.hpp"
#include "support/catch.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

using nlohmann::json;

json report(const Console& node, std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"-o", "json"});
  const Output output = node.ctl(arguments);
  REQUIRE(output.status == 0);
  return json::parse(output.out);
}

Command logged_to(Command command, const Path& log) {
  command.log = log;
  return command;
}

void await_text(const Path& log, const std::string& text) {
  wait_for(text, [&] { return read_file(log).find(text) != std::string::npos; });
}

TEST_CASE("status shows who waits for what, and why") {
  Console node;
  CHECK(node.ctl({"status"}).out == "No pulls are running or waiting.\n");
  node.enqueue({.image = "first", .pod_name = "a"});
  node.runtime.await_pull("first");
  node.enqueue({.image = "first", .pod_name = "b"});
  node.enqueue({.image = "second"});
  node.enqueue({.image = "third"});

  CHECK_THAT(node.ctl({"status"}).out,
             contains("default/a,default/b") && contains("2 pulls ahead"));
  CHECK_THAT(node.ctl({"status", "--pod", "b"}).out, contains("first") && !contains("second"));
  CHECK(report(node, {"status", "--pod", "default/pod"}).at("pulls").size() == 2);
  CHECK(node.ctl({"status", "--pod", "other/b"}).out == "other/b waits for no pull.\n");
  const json pulls = report(node, {"status"}).at("pulls");
  REQUIRE(pulls.size() == 3);
  CHECK(pulls[0]["pods"].dump() ==
        R"([{"name":"a","namespace":"default"},{"name":"b","namespace":"default"}])");
  CHECK(pulls[2]["image"].get<std::string>() == "third");
  CHECK(pulls[2]["state"].get<std::string>() == "queued");
  CHECK(pulls[2]["reason"].get<std::string>() == "pulls_ahead");
}

TEST_CASE("watch follows changes, and outlasts a restart of pulld") {
  Console node;
  const Path log = node.dir / "watch";
  Process watch{logged_to(node.pulld.ctl({"status", "--watch"}), log)};
  await_text(log, "No pulls");
  node.pulld.stop();
  await_text(log, "cannot reach pulld");
  node.pulld.start();
  node.enqueue({.image = "after-restart"});
  await_text(log, "after-restart");
  CHECK_THAT(read_file(log), !contains("\x1b"));
}

TEST_CASE("a terminal gets colour, unless NO_COLOR is set") {
  Console node;
  node.enqueue({.image = "app"});
  const auto on_terminal = [&](const char* no_colour) {
    return run({.argv = {"script", "-qec", "\"$PULLCTL\" status", "/dev/null"},
                .env = {{"PULLCTL", built_program("pullctl").string()},
                        {"PULLD_ENDPOINT", node.pulld.endpoint()},
                        {"SHELL", "/bin/sh"},
                        {"TERM", "xterm"},
                        {"NO_COLOR", no_colour}}})
        .out;
  };
  CHECK_THAT(on_terminal(""), contains("app") && contains("\x1b["));
  CHECK_THAT(on_terminal("1"), contains("app") && !contains("\x1b"));
}

TEST_CASE("other people's text and secrets reach neither the terminal nor the log") {
  Console node;
  const std::string hostile = "x\x1b[2J\n\xff";
  const Call call = node.enqueue(
      {.image = hostile, .pod_name = hostile, .username = "me", .password = "hunter2"});
  const Output status = node.ctl({"status"});
  const Reply error = failure(Code::unknown, "denied hunter2 https://cdn.test/?sig=zzz \x1b[2J");
  node.runtime.await_pull(hostile)->answer(error);
  CHECK(call.wait() == error);
  node.pulld.wait_for_log("pull failed");

  for (const std::string& text : {status.out, node.ctl({"history"}).out,
                                  node.ctl({"history", "-o", "json"}).out, node.pulld.log()}) {
    CHECK_THAT(text, contains("x1b[2J") && !contains("\x1b") && !contains("\xff") &&
                         !contains("hunter2") && !contains("zzz"));
  }
}

TEST_CASE("history has each attempt's error") {
  Console node;
  const Call call = node.enqueue({.image = "flaky"});
  node.runtime.await_pull("flaky")->answer(
      failure(Code::unknown, "unexpected status code https://r.test/v2/: 503 Service Unavailable"));
  node.runtime.await_pull("flaky", 2)->answer(failure(Code::not_found, "no such tag"));
  call.wait();
  CHECK_THAT(node.ctl({"history"}).out,
             contains("attempt 1: unexpected status") && contains("attempt 2: no such tag"));
  CHECK(report(node, {"history"})["pulls"][0]["errors"][1].dump() ==
        R"({"attempt":2,"code":"NotFound","text":"no such tag"})");

  node.runtime.let_pulls_succeed();
  node.pulld.client().pull({.image = "later"}).wait();
  CHECK_THAT(node.ctl({"history", "--last", "1"}).out, contains("later") && !contains("flaky"));
}

TEST_CASE("history and report outlast a crash, and name every pod but no secret") {
  Console node{"imagePolicy: [{name: no-miners, deny: [miner]}]\n"};
  const Call first = node.enqueue({.image = "nginx",
                                   .pod_name = "first",
                                   .username = "me",
                                   .password = "hunter2",
                                   .annotations = {{"token", "hunter3"}}});
  node.runtime.await_pull("nginx")->answer(
      failure(Code::not_found, "not for hunter2 at https://cdn.test/?sig=hunter4"));
  first.wait();
  const Call stays = node.enqueue({.image = "app", .pod_name = "stays"});
  const Call leaves =
      node.enqueue({.image = "app", .pod_namespace = "default", .pod_name = "leaves"});
  REQUIRE(node.ctl({"cancel", "--pod", "default/leaves"}).status == 0);
  node.runtime.await_pull("app")->succeed();
  REQUIRE(stays.wait().ok());
  node.pulld.client().pull({.image = "miner", .pod_name = "thief"}).wait();
  node.pulld.client().pull({.image = "me:hunter5@r.test/a", .pod_name = "typo"}).wait();
  const Call cut_off = node.enqueue({.image = "slow"});
  const int last_id = report(node, {"status"})["pulls"][0]["id"].get<int>();
  const json before = report(node, {"history"});
  const Path file = node.state / "history/v1";
  // Each report adds an entry, and the entries are written in order.
  const auto size = std::filesystem::file_size(file);
  const json figures = report(node, {"report"})["modes"][0];
  await_text(file, "typo");
  REQUIRE(eventually([&] { return std::filesystem::file_size(file) > size; }));

  node.pulld.stop(SIGKILL);
  node.pulld.start();
  CHECK(report(node, {"history"}) == before);
  CHECK_THAT(read_file(file), contains("nginx") && !contains("hunter"));
  CHECK_THAT(node.ctl({"history", "--pod", "default/leaves"}).out,
             contains("default/leaves: cancelled") && contains("default/stays: success") &&
                 !contains("nginx"));
  CHECK_THAT(node.ctl({"history", "--pod", "thief", "--since", "1h"}).out,
             contains("refused") && contains("no-miners"));
  CHECK_THAT(node.ctl({"history", "--image", "docker.io/library/nginx:latest"}).out,
             contains("default/first") && !contains("stays"));
  CHECK(node.ctl({"history", "--until", "1h"}).out == "No finished pull matches.\n");

  const json after = report(node, {"report", "--since", "1h"})["modes"][0];
  CHECK(after.at("calls").dump() == R"({"cancelled":1,"failed":1,"refused":2,"served":1})");
  CHECK(after.at("waitedSeconds") == figures.at("waitedSeconds"));
  node.enqueue({.image = "next"});
  CHECK(report(node, {"status"})["pulls"][0]["id"].get<int>() > last_id);
}

TEST_CASE("a call that is handed over counts once, and not as a failure") {
  Console node;
  const Call call = node.enqueue({.image = "app"});
  const RuntimeCallPtr attempt = node.runtime.await_pull("app");
  node.pulld.hand_over();
  REQUIRE(eventually([&] { return node.callers() == 1; }));
  node.runtime.always(image_method("ListImages"),
                      success(wire::field(1, wire::field(1, "id-of-app"))));
  attempt->succeed();
  REQUIRE(call.wait().ok());

  const json pulls = report(node, {"history", "--pod", "default/pod"}).at("pulls");
  REQUIRE(pulls.size() == 2);
  CHECK(pulls[0]["result"].get<std::string>() == "handed_over");
  CHECK(pulls[1]["result"].get<std::string>() == "success");
  CHECK(pulls[1]["id"].get<int>() > pulls[0]["id"].get<int>());
  CHECK(report(node, {"report"})["modes"][0].at("calls").dump() ==
        R"({"cancelled":0,"failed":0,"refused":0,"served":1})");
  CHECK_THAT(node.pulld.log(), contains("pull started") && !contains("pull stopped"));
}

TEST_CASE("status shows a reload that failed, and the report follows the mode") {
  Console node;
  node.runtime.let_pulls_succeed();
  node.pulld.client().pull({.image = "app"}).wait();
  node.pulld.write_config("maxSlowPulls: many\n");
  node.pulld.process().signal(SIGHUP);
  node.pulld.wait_for_log("reload failed");
  CHECK_THAT(node.ctl({"status"}).out, contains("reload failed") && contains("maxSlowPulls"));
  CHECK_THAT(report(node, {"status"}).at("configProblem").dump(), contains("config.yaml:6"));

  node.pulld.write_config("observeOnly: true\n");
  node.pulld.process().signal(SIGHUP);
  node.pulld.wait_for_log("reloaded");
  CHECK_THAT(node.ctl({"status"}).out, contains("Observe-only") && !contains("reload failed"));
  for (const char* image : {"a", "b"}) node.pulld.client().pull({.image = image}).wait();
  const json modes = report(node, {"report"}).at("modes");
  REQUIRE(modes.size() == 2);
  CHECK(modes[0]["mode"].get<std::string>() == "observe");
  CHECK(modes[0]["calls"]["served"].get<int>() == 2);
  CHECK(modes[1]["calls"]["served"].get<int>() == 1);
  CHECK(node.pulld.metric("pulld_observe_only") == 1);
  CHECK(node.pulld.metric("pulld_pod_calls_total", R"(mode="observe")") == 2);
  CHECK(node.pulld.metric("pulld_pod_wait_seconds_count", R"(mode="schedule")") == 1);
}

TEST_CASE("pull reports each image, and fails if any did") {
  Console node;
  node.runtime.on(image_method("PullImage"), [](const RuntimeCallPtr& call) {
    return call->image() == "good" ? pulled("good") : failure(Code::not_found, "no such tag");
  });
  CHECK(node.ctl({"pull", "good"}).status == 0);
  const Output output = node.ctl({"pull", "bad", "good"});
  CHECK(output.status == 1);
  CHECK(output.out == "good id-of-good\n");
  CHECK_THAT(output.err, contains("bad: no such tag") && !contains("every pod"));
  CHECK(json::parse(node.ctl({"pull", "good", "bad", "-o", "json"}).out)["pulls"].dump() ==
        R"([{"error":null,"image":"good","imageRef":"id-of-good","keptPrivate":false},)"
        R"({"error":"no such tag","image":"bad","imageRef":null,"keptPrivate":null}])");
}

TEST_CASE("pull joins a pod's pull, lends it its priority, and leaves on Ctrl-C") {
  Console node;
  const Call pod = node.enqueue({.image = "app"});
  const Path log = node.dir / "pull";
  Process pull{
      logged_to(node.pulld.ctl({"pull", "-n", "default", "--priority", "critical", "app"}), log)};
  await_text(log, "app: downloading");
  const json pulls = report(node, {"status"}).at("pulls");
  REQUIRE(pulls.size() == 1);
  CHECK(pulls[0]["priority"].get<std::string>() == "critical");

  pull.stop(SIGINT);
  CHECK(eventually([&] { return node.callers() == 1; }));
  node.runtime.await_pull("app")->succeed();
  CHECK(pod.wait().ok());
  CHECK(node.runtime.pulls().size() == 1);
}

TEST_CASE("pull ends with its own code if pulld dies under it") {
  Console node;
  Process pull{logged_to(node.pulld.ctl({"pull", "app"}), node.dir / "pull")};
  node.runtime.await_pull("app");
  node.pulld.stop(SIGKILL);
  CHECK(pull.wait() == 3);
}

TEST_CASE("pull obeys the image policy") {
  Console node{"imagePolicy: [{name: no-miners, deny: [miner]}]\n"};
  const Output output = node.ctl({"pull", "--priority", "critical", "miner"});
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains("no-miners"));
  CHECK(node.runtime.pulls().empty());
}

TEST_CASE("credentials reach the runtime, and are not shown") {
  Console node;
  node.runtime.always(image_method("PullImage"), failure(Code::unknown, "wrong password hunter2"));
  const std::string config = R"({"auths": {"r.test": {"username": "me", "password": "hunter2"}}})";
  write_file(node.dir / "config.json", config);
  for (const Output& output :
       {node.ctl({"pull", "--for-all-pods", "r.test/a", "-u", "me", "--password-stdin"},
                 "hunter2\r\n"),
        node.ctl({"pull", "--for-all-pods", "r.test/a", "--docker-config", "-"}, config),
        node.ctl(
            {"pull", "--for-all-pods", "r.test/a", "--docker-config", node.dir / "config.json"})}) {
    CHECK_THAT(output.err, contains("password [redacted]") && !contains("hunter2"));
  }
  REQUIRE(node.runtime.pulls().size() == 3);
  for (const RuntimeCallPtr& call : node.runtime.pulls()) {
    CHECK_THAT(call->request, contains("\x0a\x02me\x12\x07hunter2"));
  }

  CHECK_THAT(node.ctl({"pull", "other.test/a", "--docker-config", "-"}, config).err,
             contains("no login for other.test/a"));
  CHECK_THAT(node.runtime.await_pull("other.test/a")->request, !contains("hunter2"));
  CHECK(
      node.ctl({"pull", "r.test/a", "other.test/a", "-u", "me", "--password-stdin"}, "x").status ==
      2);
}

TEST_CASE("where an image cannot be kept private, credentials are sent only with --for-all-pods") {
  Console node;
  node.runtime.let_pulls_succeed();
  std::vector<std::string> command{"pull", "r.test/a", "-u", "me", "--password-stdin"};
  const Output refused = node.ctl(command, "hunter2");
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("nothing was pulled") && contains("--for-all-pods"));
  CHECK(node.runtime.pulls().empty());

  command.emplace_back("--for-all-pods");
  const Output opened = node.ctl(command, "hunter2");
  CHECK(opened.out == "r.test/a id-of-r.test/a\n");
  CHECK_THAT(opened.err, contains("r.test/a: every pod on this node can use it"));
}

TEST_CASE("cancel finds a pull by id, image or pod") {
  Console node;
  const Call first = node.enqueue({.image = "shared", .pod_name = "a"});
  const Call second = node.enqueue({.image = "shared", .pod_name = "b"});
  const Call queued = node.enqueue({.image = "nginx"});
  const RuntimeCallPtr download = node.runtime.await_pull("shared");

  CHECK(node.ctl({"cancel", "--pod", "other/a"}).status == 1);
  CHECK(node.ctl({"cancel", "nginx:1.25"}).status == 1);
  CHECK(node.ctl({"cancel", "--pod", "default/a"}).out ==
        "pull 1 (shared): cancelled for 1 caller, goes on for 1 other\n");
  CHECK_THAT(first.wait().error, contains("cancel"));

  CHECK(report(node, {"cancel", "docker.io/library/nginx:latest"})["pulls"][0]["id"].get<int>() ==
        2);
  CHECK_FALSE(queued.wait().ok());
  CHECK(download->open());

  CHECK(node.ctl({"cancel", "1"}).status == 0);
  CHECK_FALSE(second.wait().ok());
  CHECK(eventually([&] { return !download->open(); }));
}

TEST_CASE("a cancelled pre-pull stays cancelled until the next reload") {
  Console node{"prePullImages: [base]\n"};
  const RuntimeCallPtr download = node.runtime.await_pull("base");
  CHECK(node.ctl({"cancel", "base"}).out == "pull 1 (base): cancelled for 1 caller\n");
  CHECK(eventually([&] { return !download->open(); }));
  node.pulld.wait_for_log("pre-pull given up until the next reload");

  node.pulld.process().signal(SIGHUP);
  CHECK(node.runtime.await_pull("base", 2)->open());
}

TEST_CASE("a pause holds new pulls until resume, or until it expires") {
  Console node;
  node.runtime.let_pulls_succeed();
  CHECK(node.ctl({"pause", "--for", "24h1s"}).status == 2);
  CHECK(report(node, {"pause"})["pausedSeconds"].get<double>() == 600);
  const Call call = node.enqueue({.image = "app"});
  CHECK_THAT(node.ctl({"status"}).out, contains("admissions paused for"));
  CHECK(node.runtime.pulls().empty());

  const bool resume = GENERATE(true, false);
  CHECK((resume ? node.ctl({"resume"}) : node.ctl({"pause", "--for", "200ms"})).status == 0);
  CHECK(call.wait().ok());
}

TEST_CASE("a socket that a dead pulld left behind is explained in plain words") {
  Console node;
  node.pulld.stop(SIGKILL);
  const Output output = node.ctl({"status"});
  CHECK(output.status == 3);
  CHECK(output.err == "pullctl: cannot reach pulld at " + node.pulld.socket().string() +
                          ": Connection refused; is it running?\n");
}

TEST_CASE("config and version tell what is running") {
  Console node{"maxSlowPulls: 7\n"};
  node.pulld.write_config("maxSlowPulls: 8\n");
  CHECK_THAT(node.ctl({"config"}).out, contains("\nmaxSlowPulls: 7\n"));
  node.pulld.process().signal(SIGHUP);
  CHECK(eventually([&] { return report(node, {"config"})["maxSlowPulls"] == 8; }));
  CHECK(report(node, {"version"})["pulld"].get<std::string>() == version());
}

TEST_CASE("the admin service refuses a request that does not parse") {
  Console node;
  for (const std::string method :
       {"Status", "Pull", "Cancel", "Pause", "History", "Report", "Config", "Warm"}) {
    CHECK(node.pulld.client().call("/pulld.admin.v1.Admin/" + method, "\x0a\xff").code ==
          Code::invalid_argument);
  }
}

}  // namespace
}  // namespace pulld::test

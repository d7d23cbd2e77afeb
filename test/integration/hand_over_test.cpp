// A new pulld takes over from a running one, without systemd. test/e2e/systemd has the rest.

#include <sys/prctl.h>

#include <atomic>
#include <future>

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"
#include "support/net.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

bool is_stopped(const RuntimeCallPtr& attempt) {
  return eventually([&] { return !attempt->open(); });
}

bool sees_kubelet(const Pulld& pulld) {
  const Output status = run(pulld.ctl({"status", "-o", "json"}));
  REQUIRE_THAT(status.out, contains("\"kubeletConnected\""));
  return contains("\"kubeletConnected\": true").match(status.out);
}

TEST_CASE("a hand-over keeps each attempt running, each caller waiting, and the limit in force") {
  const auto kind = GENERATE(Rig::Runtime::cri_only, Rig::Runtime::with_leases);
  const int hand_overs = GENERATE(1, 3);
  Rig rig{serial + "pullOrder: Arrival\n", {}, kind};
  rig.pause();
  const Call first = rig.enqueue({.image = "app", .pod_name = "first"});
  const Call merged = rig.enqueue({.image = "app", .pod_name = "merged"});
  rig.resume();
  const RuntimeCallPtr attempt = rig.runtime.await_pull("app");
  const Call queued = rig.enqueue({.image = "queued"});

  for (int round = 0; round < hand_overs; ++round) {
    rig.pulld.hand_over();
    rig.await_callers(3);
  }
  CHECK(attempt->open());
  CHECK_THAT(run(rig.pulld.ctl({"status"})).out, contains("default/first"));
  if (rig.leases) CHECK(rig.leases->ids() == std::set{lease_of(*attempt)});

  rig.runtime.always(image_method("ListImages"),
                     success(wire::field(1, wire::field(1, "id-of-app"))));
  attempt->succeed();
  CHECK(first.wait() == pulled("app"));
  CHECK(merged.wait() == pulled("app"));
  const Reply refusal = failure(Code::not_found, "queued: not found");
  rig.runtime.await_pull("queued")->answer(refusal);
  CHECK(queued.wait() == refusal);
  CHECK(rig.started() == Names{"app", "queued"});
  CHECK(rig.runtime.peak_pulls() == 1);
  if (rig.leases) CHECK(eventually([&] { return rig.leases->ids().empty(); }));

  CHECK(rig.pulld.process().wait() == 0);
  CHECK(rig.pulld.client().answers());
}

TEST_CASE("an attempt from before a hand-over answers no caller that it would not have answered") {
  Rig rig;
  const Call first = rig.enqueue({.image = "app", .pod_name = "first"});
  const RuntimeCallPtr attempt = rig.runtime.await_pull("app");
  const Call late = rig.enqueue({.image = "app", .pod_name = "late"});
  if (GENERATE(false, true)) {
    first.cancel();
    rig.await_callers(1);
  }
  const double callers = rig.pulld.metric("pulld_waiting_callers");
  for (int round = 0; round < 2; ++round) {
    rig.pulld.hand_over();
    rig.await_callers(static_cast<std::size_t>(callers));
  }

  CHECK(attempt->open());
  attempt->succeed();
  const Reply moved_tag = success(wire::field(1, "newer-id"));
  rig.runtime.await_pull("app", 2)->answer(moved_tag);
  CHECK(late.wait() == moved_tag);
}

TEST_CASE("a new caller of an image that gets ahead of a hand-over's calls stops no attempt") {
  Rig rig{serial, {}, GENERATE(Rig::Runtime::cri_only, Rig::Runtime::with_leases)};
  const Call call = rig.enqueue({.image = "app"});
  const RuntimeCallPtr attempt = rig.runtime.await_pull("app");

  // A pre-pull is queued before the new process accepts any call.
  rig.pulld.write_config(serial + "prePullImages: [app]");
  rig.pulld.hand_over();
  rig.await_callers(2);
  rig.runtime.always(image_method("ListImages"),
                     success(wire::field(1, wire::field(1, "id-of-app"))));
  CHECK(attempt->open());
  attempt->succeed();
  // The attempt began before the pre-pull asked, so that gets one of its own.
  const RuntimeCallPtr second = rig.runtime.await_pull("app", 2);
  CHECK(call.wait() == pulled("app"));
  second->succeed();
  rig.await_callers(0);
  CHECK(rig.runtime.peak_pulls() == 1);
}

TEST_CASE("an attempt that nobody wants after a hand-over is stopped, and is shown as no pause") {
  Rig rig{serial + "prePullImages: [dropped]"};
  const RuntimeCallPtr attempt = rig.runtime.await_pull("dropped");
  rig.pulld.write_config(serial);
  rig.pulld.hand_over();

  // The new process cannot learn meanwhile that no call is to come.
  rig.pulld.process().signal(SIGSTOP);
  CriClient client{rig.pulld.socket()};
  const Call call = client.pull({.image = "app"});
  std::string status;
  CHECK(eventually([&] {
    status = run(rig.pulld.ctl({"status"})).out;
    return contains("app").match(status);
  }));
  rig.pulld.process().signal(SIGCONT);
  CHECK_THAT(status, !contains("paused"));

  CHECK(is_stopped(attempt));
  rig.runtime.await_pull("app")->succeed();
  CHECK(call.wait() == pulled("app"));
  CHECK(rig.pulld.process().wait() == 0);
  CHECK_THAT(rig.pulld.log(), !contains("has not passed on all its calls"));
}

TEST_CASE("a second hand-over fails no call that the first process still has") {
  Rig rig;
  rig.runtime.hold(image_method("Future"));
  const Call call = rig.pulld.client().start(image_method("Future"), "question");
  const RuntimeCallPtr relayed = rig.runtime.await_call(image_method("Future"));

  const Descendant& second = rig.pulld.hand_over();
  rig.pulld.hand_over();
  REQUIRE(eventually(
      [&] { return !second.running() || contains("staying until").match(rig.pulld.log()); }));
  CHECK(second.running());
  relayed->answer(success("answer"));
  CHECK(call.wait() == success("answer"));
  CHECK(rig.pulld.process().wait() == 0);
  CHECK(eventually([&] { return !second.running(); }));
  CHECK(rig.pulld.client().answers());
}

TEST_CASE("an image that is gone when its attempt ends after a hand-over is pulled again") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  const Call call = rig.enqueue({.image = "app"});
  const RuntimeCallPtr attempt = rig.runtime.await_pull("app");
  rig.pulld.hand_over();
  rig.await_callers(1);

  attempt->succeed();
  rig.runtime.await_pull("app", 2)->succeed();
  CHECK(call.wait() == pulled("app"));
}

TEST_CASE("no call fails during hand-overs, on a connection that is in constant use") {
  Rig rig{unlimited};
  rig.runtime.let_pulls_succeed();
  std::atomic<bool> done = false;
  const auto keep_calling = [&](const std::string& method) {
    Reply reply;
    do {
      reply = rig.pulld.client().call(image_method(method), encode({.image = "app"}),
                                      {.wait_for_ready = false});
    } while (reply.ok() && !done);
    return reply.error;
  };
  REQUIRE(rig.pulld.client().image_status("app").ok());
  auto statuses = std::async(std::launch::async, keep_calling, "ImageStatus");
  auto pulls = std::async(std::launch::async, keep_calling, "PullImage");
  CHECK_NOTHROW([&] {
    for (int round = 0; round < 5; ++round) rig.pulld.hand_over();
  }());
  done = true;
  CHECK_THAT(statuses.get(), Catch::Matchers::Equals(""));
  CHECK_THAT(pulls.get(), Catch::Matchers::Equals(""));
}

TEST_CASE("relayed calls, pullctl pull, a pause and the kubelet's presence outlast a hand-over") {
  Rig rig;
  rig.runtime.hold(image_method("ListImages"));
  rig.runtime.hold(image_method("Future"));
  const Call listing = rig.pulld.client().start(image_method("ListImages"));
  const Call unknown = rig.pulld.client().start(image_method("Future"), "question");
  rig.runtime.await_call(image_method("ListImages"));
  const RuntimeCallPtr unknown_attempt = rig.runtime.await_call(image_method("Future"));
  Process pullctl{rig.pulld.ctl({"pull", "tool"})};
  const RuntimeCallPtr attempt = rig.runtime.await_pull("tool");
  rig.pause();
  const Call held = rig.enqueue({.image = "held"});

  rig.pulld.hand_over();
  rig.await_callers(2);
  CHECK(sees_kubelet(rig.pulld));
  rig.runtime.await_call(image_method("ListImages"), 2)->answer(success());
  CHECK(listing.wait().ok());
  unknown_attempt->answer(success("answer"));
  CHECK(unknown.wait() == success("answer"));
  CHECK(rig.runtime.calls(image_method("Future")).size() == 1);
  attempt->succeed();
  CHECK(pullctl.wait() == 0);

  CHECK_THAT(run(rig.pulld.ctl({"status"})).out, contains("paused"));
  CHECK(rig.started() == Names{"tool"});
  rig.resume();
  rig.runtime.await_pull("held")->succeed();
  CHECK(held.wait().ok());
}

TEST_CASE("a client counts as the kubelet while it is connected, unless it is a known tool") {
  Rig rig;
  const std::string own_name = read_file("/proc/self/comm");
  const std::string name = GENERATE("crictl", "k3s-agent");
  {
    CriClient client{rig.pulld.socket()};
    ::prctl(PR_SET_NAME, name.c_str());
    const bool answered = client.image_status("app").ok();
    ::prctl(PR_SET_NAME, own_name.substr(0, own_name.size() - 1).c_str());
    REQUIRE(answered);
    CHECK(sees_kubelet(rig.pulld) == (name != "crictl"));
  }
  CHECK(eventually([&] { return !sees_kubelet(rig.pulld); }));
}

TEST_CASE("after a hand-over, a hang-up or a cancel stops the attempt that the old process holds") {
  Rig rig;
  const Call call = rig.enqueue({.image = "app"});
  const RuntimeCallPtr attempt = rig.runtime.await_pull("app");
  rig.pulld.hand_over();
  rig.await_callers(1);

  if (GENERATE(false, true)) {
    call.cancel();
  } else {
    CHECK(run(rig.pulld.ctl({"cancel", "app"})).status == 0);
    CHECK_THAT(call.wait().error, contains("an operator cancelled"));
  }
  CHECK(is_stopped(attempt));
  CHECK(rig.pulld.process().wait() == 0);
}

TEST_CASE("a new program or configuration that does not start leaves the old process serving") {
  const TempDir dir;
  FakeRuntime runtime{dir / "runtime.sock"};
  const Path program = dir / "pulld";
  fs::create_symlink(built_program("pulld"), program);
  Pulld pulld{{.runtime_socket = runtime.socket(), .program = program}};
  const Call call = pulld.client().pull({.image = "app"});
  const RuntimeCallPtr attempt = runtime.await_pull("app");

  pulld.write_config("registryBurst: many");
  pulld.process().signal(SIGUSR2);
  pulld.wait_for_log("the new process ended before it took over");
  pulld.write_config("registryBurst: 77");
  fs::rename(program, dir / "away");
  pulld.process().signal(SIGUSR2);
  pulld.wait_for_log("cannot start the new process");
  CHECK(CriClient{pulld.socket()}.image_status("app").ok());

  fs::rename(dir / "away", program);
  pulld.hand_over();
  CHECK_THAT(run(pulld.ctl({"config"})).out, contains("registryBurst: 77"));
  attempt->succeed();
  CHECK(call.wait() == pulled("app"));
  CHECK(pulld.stop() == 0);
  CHECK_FALSE(fs::exists(pulld.socket()));
}

TEST_CASE("SIGTERM to either process of a hand-over answers every caller and ends both") {
  Rig rig;
  const Call call = rig.enqueue({.image = "app"});
  const RuntimeCallPtr attempt = rig.runtime.await_pull("app");

  const std::string target = GENERATE("old, as the new one starts", "old", "new");
  CAPTURE(target);
  if (target.starts_with("old,")) {
    rig.pulld.process().signal(SIGUSR2);
    rig.pulld.wait_for_log("handing over");
    rig.pulld.process().signal(SIGTERM);
  } else {
    const Descendant& next = rig.pulld.hand_over();
    target == "new" ? next.signal(SIGTERM) : rig.pulld.process().signal(SIGTERM);
    CHECK(eventually([&] { return !next.running(); }));
  }
  CHECK_THAT(call.wait().error, contains("shutting down"));
  CHECK(rig.pulld.process().wait() == 0);
  CHECK(is_stopped(attempt));
  CHECK(eventually([&] { return !connect_unix(rig.pulld.socket()); }));
}

TEST_CASE("at the hand-over's time limit the old process answers its calls and ends") {
  const TempDir dir;
  FakeRuntime runtime{dir / "runtime.sock"};
  Pulld pulld{{.runtime_socket = runtime.socket(), .flags = {"--hand-over-timeout=2s"}}};
  const Call call = pulld.client().pull({.image = "app"});
  runtime.await_pull("app");

  pulld.hand_over();
  CHECK_THAT(call.wait().error, contains("shutting down"));
  CHECK(pulld.process().wait() == 0);
  runtime.let_pulls_succeed();
  CHECK(pulld.client().pull({.image = "app"}).wait() == pulled("app"));
}

TEST_CASE("a supervisor that cannot ask systemd about a SIGTERM says so, and stops pulld") {
  if (!have({"root", "unshare", "mount"}, "a supervisor without systemd")) return left_out();
  const TempDir dir;
  // An empty /run keeps it away from the systemd of the machine that runs the test.
  write_file(dir / "pulld", R"(#!/bin/sh
exec unshare --mount sh -ec 'mount -t tmpfs none /run; exec "$0" "$@"' "$PROGRAM" "$@"
)");
  fs::permissions(dir / "pulld", fs::perms::owner_all);
  Pulld pulld{{.env = {{"PULLD_SUPERVISOR", "1"}, {"PROGRAM", built_program("pulld").string()}},
               .program = dir / "pulld"}};
  pulld.wait_for_log("serving");

  CHECK(pulld.stop() == 0);
  CHECK_THAT(pulld.log(), contains("systemd did not say whether this is a restart"));
}

TEST_CASE("nobody takes over from a pulld that has not been told to hand over") {
  Rig rig;
  const Reply reply = rig.pulld.client().call("/pulld.hand_over.v1.HandOver/TakeOver");
  CHECK(reply.code == Code::failed_precondition);
  CHECK(rig.pulld.client().image_status("app").ok());
}

}  // namespace
}  // namespace pulld::test

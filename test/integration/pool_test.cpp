#include <fmt/core.h>

#include <algorithm>

#include "integration/rig.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

using namespace std::chrono_literals;
using Images = std::vector<std::string>;

// No pull gives up its slot, however slow the machine.
const std::string strictly_serial = serial + "slowPullThreshold: 1h\n";

TEST_CASE("merged pulls take one slot and one token, and outlive the caller that came first") {
  Rig rig{"registryPullQPS: 0.001\nregistryBurst: 2"};
  const std::string app = "app@sha256:" + std::string(64, 'a');
  const Call first = rig.enqueue({.image = app});
  const RuntimeCallPtr download = rig.runtime.await_pull(app);
  std::vector<Call> others;
  others.reserve(100);
  for (int i = 0; i < 100; ++i) {
    others.push_back(rig.pulld.client().pull({.image = app, .pod_name = std::to_string(i)}));
  }
  rig.await_callers(101);

  first.cancel();
  rig.await_callers(100);
  download->succeed();

  for (const Call& call : others) REQUIRE(call.wait() == pulled(app));
  CHECK(rig.pulld.metric("pulld_merges_total") == 100);
  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("with-the-second-token").wait().ok());
  CHECK(rig.runtime.pulls().size() == 2);
}

TEST_CASE("the last caller leaving stops the download and frees the slot") {
  Rig rig{strictly_serial};
  CriClient leaving{rig.pulld.socket()};
  const Call call = leaving.pull({.image = "unwanted"});
  const RuntimeCallPtr download = rig.runtime.await_pull("unwanted");
  const Call never_started = rig.enqueue({.image = "never-started"});
  never_started.cancel();
  rig.await_callers(1);
  rig.enqueue({.image = "next"});

  call.cancel();

  CHECK(eventually([&] { return !download->open(); }));
  rig.runtime.await_pull("next");
  CHECK(rig.started() == Images{"unwanted", "next"});
}

TEST_CASE("one caller's deadline does not end the pull that it shares") {
  Rig rig;
  const Call hasty = rig.pulld.client().pull({.image = "app"}, {.timeout = 1h});
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  CHECK_FALSE(download->timeout.has_value());

  CHECK(rig.pulld.client().pull({.image = "app"}, {.timeout = 200ms}).wait().code ==
        Code::deadline_exceeded);
  download->succeed();
  CHECK(hasty.wait().ok());
}

TEST_CASE("a pull survives a restart of the runtime") {
  Rig rig{strictly_serial};
  const Call running = rig.enqueue({.image = "running"});
  rig.runtime.await_pull("running");
  const Call queued = rig.enqueue({.image = "queued"});

  rig.runtime.stop();
  rig.runtime.let_pulls_succeed();
  rig.runtime.start();

  CHECK(running.wait() == pulled("running"));
  CHECK(queued.wait() == pulled("queued"));
}

TEST_CASE("a runtime that is still starting does not fail a pull") {
  Rig rig;
  const Call call = rig.pull("app");
  rig.runtime.await_pull("app")->answer(failure(Code::unknown, "server is not initialized yet"));
  rig.runtime.await_pull("app", 2)->succeed();
  CHECK(call.wait().ok());
}

TEST_CASE(
    "without progress data a slow pull gives up its slot, and is not cancelled or timed out") {
  Rig rig{serial + "slowPullThreshold: 300ms\nmaxSlowPulls: 1\nimagePullProgressTimeout: 1s"};
  const Call first = rig.enqueue({.image = "first"});
  const Call second = rig.enqueue({.image = "second"});
  rig.runtime.await_pull("second");
  const Call third = rig.enqueue({.image = "third"});

  // maxSlowPulls is reached, so the second keeps its slot and the third waits.
  wait_for("the timeout to pass",
           [&] { return rig.pulld.metric("pulld_longest_wait_seconds") > 2; });
  CHECK(rig.pulld.metric("pulld_pulls_aside") == 1);
  CHECK(rig.started() == Images{"first", "second"});
  CHECK(rig.runtime.open_pulls().size() == 2);

  rig.runtime.let_pulls_succeed();
  for (const Call& call : {first, second, third}) CHECK(call.wait().ok());
}

TEST_CASE("imagePullTimeout ends a pull and says so") {
  Rig rig{"imagePullTimeout: 1s"};
  const Reply reply = rig.pull("endless").wait();
  CHECK_FALSE(reply.ok());
  CHECK_THAT(reply.error, contains("imagePullTimeout"));
  CHECK(eventually([&] { return rig.runtime.open_pulls().empty(); }));
}

// Queues the requests behind a running pull, and gives the order in which they then run.
Images order_of(const std::string& config, const std::vector<PullRequest>& requests) {
  Rig rig{strictly_serial + config};
  // Critical, so that nothing takes its place.
  std::vector<Call> calls{rig.enqueue({.image = "blocker", .pod_namespace = "kube-system"})};
  rig.runtime.await_pull("blocker");
  for (const PullRequest& request : requests) calls.push_back(rig.enqueue(request));
  rig.runtime.let_pulls_succeed();
  for (const Call& call : calls) REQUIRE(call.wait().ok());
  const Images started = rig.started();
  return {started.begin() + 1, started.end()};
}

TEST_CASE("system namespaces are critical, and nothing that a pod's author writes is") {
  const std::string system = GENERATE("kube-system", "calico-system", "cilium", "kube-flannel");
  const PullRequest pretender{.image = "pretender",
                              .labels = {{"io.kubernetes.pod.namespace", "kube-system"}},
                              .annotations = {{"kubernetes.io/config.source", "file"},
                                              {"scheduler.alpha.kubernetes.io/critical-pod", ""}}};
  CHECK(order_of("", {{.image = "app"}, pretender, {.image = "cni", .pod_namespace = system}}) ==
        Images{"cni", "app", "pretender"});
}

TEST_CASE("rules set the priority by namespace, image and label") {
  const std::string rules = R"(priorityRules:
  - {priority: Background, namespaces: ["batch-*"]}
  - {priority: Critical, images: ["registry.test/infra/*"]}
  - {priority: Critical, labels: {tier: front}}
)";
  CHECK(order_of(rules, {{.image = "job", .pod_namespace = "batch-1"},
                         {.image = "app"},
                         {.image = "registry.test/infra/dns"},
                         {.image = "web", .labels = {{"tier", "front"}}}}) ==
        Images{"registry.test/infra/dns", "web", "app", "job"});
}

TEST_CASE("a reload's priority rules reach the callers that wait") {
  Rig rig{strictly_serial};
  rig.pause();
  const Call app = rig.enqueue({.image = "app"});
  const Call web = rig.enqueue({.image = "web", .labels = {{"tier", "front"}}});
  rig.reload(strictly_serial + "priorityRules: [{priority: Critical, labels: {tier: front}}]");
  rig.runtime.let_pulls_succeed();
  rig.resume();

  for (const Call& call : {app, web}) CHECK(call.wait().ok());
  CHECK(rig.started() == Images{"web", "app"});
}

TEST_CASE("a merged pull has its most urgent caller's priority") {
  CHECK(order_of("pullOrder: Arrival\npriorityRules: [{priority: Critical, labels: {tier: front}}]",
                 {{.image = "app"},
                  {.image = "shared"},
                  {.image = "shared", .labels = {{"tier", "front"}}}}) == Images{"shared", "app"});
}

TEST_CASE("one namespace's hundred images do not hold up another's one") {
  Rig rig{strictly_serial};
  // Behind a running pull, the first to come would earn a share for as long as the test takes.
  rig.pause();
  std::vector<Call> calls;
  calls.reserve(101);
  for (int i = 0; i < 100; ++i) {
    calls.push_back(rig.enqueue({.image = fmt::format("many{}", i), .pod_namespace = "greedy"}));
  }
  calls.push_back(rig.enqueue({.image = "one", .pod_namespace = "modest"}));
  rig.runtime.let_pulls_succeed();
  rig.resume();
  for (const Call& call : calls) REQUIRE(call.wait().ok());
  const Images order = rig.started();
  CHECK(std::ranges::find(order, "one") - order.begin() <= 1);
}

TEST_CASE("a registry's own limits hold back its pulls and no others") {
  const std::string limits =
      GENERATE("{maxParallelImagePulls: 1}", "{registryPullQPS: 0.001, registryBurst: 1}");
  Rig rig{unlimited + "slowPullThreshold: 1h\nregistryLimits:\n  limited.test: " + limits};
  for (const char* image : {"limited.test/a", "limited.test/b", "free.test/a", "free.test/b"}) {
    rig.enqueue({.image = image});
  }
  rig.runtime.await_pull("limited.test/a");
  rig.runtime.await_pull("free.test/a");
  rig.runtime.await_pull("free.test/b");
  CHECK(rig.pulld.metric("pulld_pulls", R"(state="queued")") == 1);
  CHECK(rig.runtime.pulls().size() == 3);
}

Reply registry_error(const std::string& cause) {
  return failure(Code::unknown, "failed to pull and unpack image \"busy.test/app\": " + cause);
}

TEST_CASE("a transient error is retried") {
  const std::string cause =
      GENERATE("unexpected status code https://busy.test/v2/app: 429 Too Many Requests",
               "unexpected status code https://busy.test/v2/app: 503 Service Unavailable",
               "read tcp 10.0.0.1:1->10.0.0.2:443: read: connection reset by peer",
               "dial tcp 10.0.0.2:443: i/o timeout");
  Rig rig;
  const Call call = rig.pull("busy.test/app");
  rig.runtime.await_pull("busy.test/app")->answer(registry_error(cause));
  rig.runtime.await_pull("busy.test/app", 2)->succeed();
  CHECK(call.wait().ok());
  CHECK(rig.pulld.metric("pulld_retries_total") == 1);
}

TEST_CASE("any other error is final") {
  Rig rig;
  for (const char* cause : {"unexpected status: 401 Unauthorized",
                            "unexpected status: 403 Forbidden", "unexpected status: 404 Not Found",
                            "SignatureValidationFailed: rejected", "something new"}) {
    CAPTURE(cause);
    rig.runtime.always(image_method("PullImage"), registry_error(cause));
    CHECK(rig.pull("busy.test/app").wait() == registry_error(cause));
  }
  CHECK(rig.runtime.pulls().size() == 5);
}

TEST_CASE("a throttling registry slows no other, and its last error reaches the caller unchanged") {
  Rig rig;
  const auto throttled = [](Instant when) {
    return registry_error(fmt::format("unexpected status: 429 Too Many Requests - at {}",
                                      when.time_since_epoch() / 1ms));
  };
  rig.runtime.on(image_method("PullImage"), [&](const RuntimeCallPtr& call) {
    return call->image() == "busy.test/app" ? throttled(call->arrived) : pulled(call->image());
  });
  const Call call = rig.pull("busy.test/app");
  rig.runtime.await_pull("busy.test/app");

  CHECK(rig.pull("calm.test/app").wait().ok());
  CHECK_FALSE(call.done());

  const Reply reply = call.wait();
  const std::size_t calls = rig.runtime.pulls().size();
  CHECK(calls > 3);
  CHECK(reply == throttled(rig.runtime.pulls().back()->arrived));

  // The fault has lasted, so the kubelet's next try is not held for another series.
  CHECK_FALSE(rig.pull("busy.test/app").wait().ok());
  CHECK(rig.runtime.pulls().size() == calls + 1);
  // The alert has to see the answers that are not retried, too.
  CHECK(rig.pulld.metric("pulld_throttled_total", R"(registry="busy.test")") ==
        static_cast<double>(calls));
}

}  // namespace
}  // namespace pulld::test

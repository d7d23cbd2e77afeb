// Observe-only mode, over real sockets.

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/fake_watch.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

using Images = std::vector<std::string>;

const std::string observing = "observeOnly: true\n";
// Each of these would end, pass or hold back a pull at once if pulld were scheduling.
const std::string eager = serial + R"(
imagePullTimeout: 1ms
slowPullThreshold: 1ms
registryLimits: {docker.io: {registryPullQPS: 0.001, registryBurst: 1}}
prePullImages: [base]
outageFallbackImages: [r.test/app]
)";

TEST_CASE("observed pulls go one by one in their order of arrival, whatever else is configured") {
  Rig rig{observing + eager, {}, Rig::Runtime::with_leases};
  const std::string app = "app@sha256:" + std::string(64, 'a');
  const std::vector<PullRequest> requests{
      {.image = "first", .pod_name = "a"},
      {.image = app, .pod_name = "b"},
      {.image = app, .pod_name = "c"},
      {.image = "urgent", .pod_namespace = "kube-system", .pod_name = "d"}};
  std::vector<Call> calls;
  calls.reserve(requests.size());
  for (const PullRequest& request : requests) calls.push_back(rig.enqueue(request));
  CHECK_THAT(run(rig.pulld.ctl({"status"})).out, contains("3 pulls ahead"));

  for (std::size_t i = 0; i < requests.size(); ++i) {
    const RuntimeCallPtr sent = rig.runtime.await_call(image_method("PullImage"), i + 1);
    CHECK(sent->request == encode(requests[i]));
    sent->succeed();
    CHECK(calls[i].wait() == pulled(requests[i].image));
  }
  CHECK(rig.runtime.peak_pulls() == 1);
  CHECK(rig.runtime.pulls().size() == requests.size());
  CHECK(run(rig.pulld.ctl({"warm"})).status == 0);
}

TEST_CASE("an observed pull's error reaches the kubelet after one attempt, with no fallback") {
  Rig rig{observing + eager};
  const Reply outage = failure(
      Code::unknown, R"(failed to pull and unpack image "r.test/app:latest": )"
                     R"(failed to resolve reference "r.test/app:latest": pulling from host )"
                     "r.test failed with status code [manifests latest]: 503");
  rig.runtime.always(image_method("ImageStatus"), success(wire::field(1, wire::field(1, "id"))));
  rig.runtime.always(image_method("PullImage"), outage);
  CHECK(rig.pull("r.test/app").wait() == outage);
  CHECK(rig.runtime.pulls().size() == 1);

  rig.reload(serial + "outageFallbackImages: [r.test/app]");
  CHECK(rig.pull("r.test/app").wait().ok());
}

TEST_CASE("while pulld observes, nothing is fetched ahead and a deleted pod's pull runs on") {
  Rig rig{observing + serial};
  FakeWatch watch{rig.pulld.socket()};
  REQUIRE(eventually([&] { return rig.pulld.client().answers(); }));
  const Call call = rig.enqueue({.image = "app", .pod_name = "deleted"});
  watch.tell({"later", {"ahead"}});
  watch.tell_gone("deleted");
  watch.tell_listed();
  wait_for("the list", [&] { return rig.pulld.metric("pulld_watch_up") == 1; });
  rig.runtime.await_pull("app")->succeed();
  CHECK(call.wait() == pulled("app"));
  CHECK(rig.runtime.calls(image_method("ImageStatus")).empty());

  rig.reload(serial);
  rig.runtime.await_pull("ahead");
}

TEST_CASE("the image policy and the operator's commands hold while pulld observes") {
  Rig rig{observing + serial + "imagePolicy: [{name: no-miners, deny: [miner]}]"};
  CHECK_THAT(rig.pull("miner").wait().error, contains("no-miners"));

  const Call hung = rig.enqueue({.image = "hung"});
  const Call behind = rig.enqueue({.image = "behind"});
  const Call crictls = rig.enqueue({.image = "tool", .pod_name = ""});
  rig.runtime.await_pull("tool")->succeed();
  CHECK(crictls.wait().ok());

  rig.pause();
  REQUIRE(run(rig.pulld.ctl({"cancel", "hung"})).status == 0);
  CHECK_THAT(hung.wait().error, contains("cancelled"));
  CHECK(rig.pulld.metric("pulld_pulls", "queued") == 1);
  rig.resume();
  rig.runtime.await_pull("behind")->succeed();
  CHECK(behind.wait().ok());
}

TEST_CASE("a reload switches the mode either way, and disturbs no pull that a pod waits for") {
  const std::string rest = serial + "slowPullThreshold: 1h\nprePullImages: [base]\n";
  Rig rig{observing + rest};
  const Call running = rig.enqueue({.image = "running"});
  const RuntimeCallPtr download = rig.runtime.await_pull("running");
  const Call normal = rig.enqueue({.image = "normal"});
  const Call urgent = rig.enqueue({.image = "urgent", .pod_namespace = "kube-system"});
  const Call late = rig.enqueue({.image = "late", .pod_namespace = "kube-system"});

  rig.reload(rest);
  rig.await_callers(5);
  download->succeed();
  CHECK(running.wait().ok());
  const RuntimeCallPtr passing = rig.runtime.await_pull("urgent");

  rig.reload(observing + rest);
  rig.await_callers(3);
  CHECK(passing->open());
  rig.runtime.let_pulls_succeed();
  for (const Call* call : {&normal, &urgent, &late}) CHECK(call->wait().ok());
  CHECK(rig.started() == Images{"running", "urgent", "normal", "late"});
}

}  // namespace
}  // namespace pulld::test

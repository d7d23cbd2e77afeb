// What pulld does with pulld-watch's news, on a runtime that cannot keep an image private.

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/fake_watch.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

using Names = std::vector<std::string>;

const std::vector<FakeWatch::Login> logins{
    {"team", "pod-secret", true}, {"node", "old-token", false}, {"node", "new-token", false}};
const Reply unauthorized = failure(Code::unknown, "unexpected status: 401 Unauthorized");

std::string password_of(const RuntimeCallPtr& pull) {
  return wire::get(wire::get(pull->request, 2), 2);
}

// A node whose kubelet has connected.
struct WatchedRig : Rig {
  explicit WatchedRig(const std::string& config = serial, std::vector<FakeWatch::Login> known = {})
      : Rig{config}, watch{pulld.socket(), std::move(known)} {
    REQUIRE(eventually([this] { return pulld.client().answers(); }));
  }

  // Messages are handled in order, so this returns once those before it have been. It works once.
  void sync() {
    watch.tell_listed();
    wait_for("the list", [this] { return pulld.metric("pulld_watch_up") == 1; });
  }

  FakeWatch watch;
};

TEST_CASE("a pod's images are fetched in their order of need, each once") {
  WatchedRig rig{serial + "imagePolicy: [{name: no-miners, deny: [miner]}]"};
  rig.runtime.always(image_method("PullImage"), failure(Code::unknown, "unexpected status: 503"));
  const FakeWatch::Pod pod{"web", {"init:1", "miner:1", "Not A Name", "app:1"}};
  rig.watch.tell(pod);
  wait_for("both", [&] { return rig.pulld.metric("pulld_fetches_ahead_finished_total") == 2; });
  rig.watch.tell(pod);
  rig.watch.tell({"last", {"last:1"}});
  rig.runtime.await_pull("last:1");
  CHECK(rig.started() == Names{"init:1", "app:1", "last:1"});
  CHECK(rig.pulld.metric("pulld_pulls_finished_total") == 0);
  CHECK(rig.pulld.metric("pulld_policy_violations_total") == 0);
  CHECK_THAT(rig.pulld.log(), !contains("warning") && !contains("error"));
}

TEST_CASE("the order of need holds if a later image is looked up first") {
  WatchedRig rig;
  const std::string status = image_method("ImageStatus");
  rig.runtime.on(status, [](const RuntimeCallPtr& call) {
    return call->image() == "init:1" ? std::nullopt : std::optional{success()};
  });
  rig.watch.tell({"web", {"init:1", "app:1"}});
  wait_for("the logins of the second", [&] { return rig.watch.queries() == 1; });
  rig.sync();
  rig.runtime.await_call(status, 2);
  for (const RuntimeCallPtr& call : rig.runtime.calls(status)) call->answer(success());
  rig.runtime.let_pulls_succeed();
  rig.runtime.await_pull("app:1");
  CHECK(rig.started() == Names{"init:1", "app:1"});
}

TEST_CASE("an image that is on the node is fetched ahead only for the policy Always") {
  WatchedRig rig;
  rig.runtime.always(image_method("ImageStatus"), success(wire::field(1, wire::field(1, "id"))));
  rig.watch.tell({"lazy", {"kept:1"}});
  rig.watch.tell({.name = "eager", .images = {"fresh:1"}, .always = true});
  rig.runtime.await_pull("fresh:1");
  CHECK(rig.started() == Names{"fresh:1"});
  CHECK(rig.watch.queries() == 1);
}

TEST_CASE("promise 9: where no image can be kept private, no pod's secret is used ahead") {
  WatchedRig rig{serial, logins};
  rig.watch.tell({"web", {"app:1"}});
  rig.runtime.await_pull("app:1")->answer(unauthorized);
  rig.runtime.await_pull("app:1", 2)->answer(unauthorized);
  wait_for("both", [&] { return rig.pulld.metric("pulld_fetches_ahead_finished_total") == 2; });
  const auto pulls = rig.runtime.pulls();
  REQUIRE(pulls.size() == 2);
  CHECK(password_of(pulls[0]) == "old-token");
  CHECK(password_of(pulls[1]) == "new-token");
}

TEST_CASE("the kubelet's call lets a fetch ahead run on, and then gets an attempt of its own") {
  WatchedRig rig{unlimited, logins};
  const std::string image =
      GENERATE(as<std::string>{}, "app:1", "app@sha256:" + std::string(64, 'a'));
  const bool fails = GENERATE(false, true);
  rig.watch.tell({"web", {image}});
  const RuntimeCallPtr ahead = rig.runtime.await_pull(image);
  const Call call =
      rig.enqueue({.image = image, .pod_name = "web", .username = "team", .password = "own"});
  REQUIRE(ahead->open());
  ahead->answer(fails ? unauthorized : pulled("something else"));
  const RuntimeCallPtr own = rig.runtime.await_pull(image, 2);
  CHECK(password_of(own) == "own");
  own->succeed();
  CHECK(call.wait() == pulled(image));
  CHECK(rig.runtime.pulls().size() == 2);
  CHECK(rig.pulld.metric("pulld_merges_total") == 0);
}

TEST_CASE("nothing is fetched ahead while the kubelet's calls do not come to pulld") {
  Rig rig;
  FakeWatch watch{rig.pulld.socket()};
  watch.tell({"web", {"app:1"}});
  watch.tell_listed();
  wait_for("the list", [&] { return rig.pulld.metric("pulld_watch_up") == 1; });
  CHECK(rig.runtime.calls(image_method("ImageStatus")).empty());
  {
    CriClient kubelet{rig.pulld.socket()};
    REQUIRE(eventually([&] { return kubelet.answers(); }));
    rig.runtime.await_pull("app:1");
  }
  CHECK(eventually([&] { return rig.runtime.open_pulls().empty(); }));
}

TEST_CASE("a deleted pod's calls are answered at once, and only its own pulls stop") {
  WatchedRig rig{unlimited};
  rig.watch.tell({"doomed", {"later:1"}});
  const RuntimeCallPtr later = rig.runtime.await_pull("later:1");
  const Call own = rig.enqueue({.image = "own:1", .pod_name = "doomed"});
  rig.pause();
  const Call shared = rig.enqueue({.image = "shared:1", .pod_name = "doomed"});
  const Call other = rig.enqueue({.image = "shared:1", .pod_name = "other"});
  rig.resume();
  const RuntimeCallPtr attempt = rig.runtime.await_pull("shared:1");

  rig.watch.tell_gone("doomed");
  for (const Call& call :
       {own, shared, rig.pulld.client().pull({.image = "next:1", .pod_name = "doomed"})}) {
    CHECK_THAT(call.wait().error, contains("its pod has been deleted"));
  }
  CHECK(eventually([&] { return rig.runtime.open_pulls().size() == 1; }));
  attempt->succeed();
  CHECK(other.wait().ok());
  CHECK(rig.runtime.pulls().size() == 3);
}

TEST_CASE("cancelling a pod frees its next containers and its fetches ahead too") {
  WatchedRig rig{unlimited};
  rig.watch.tell({"web", {"second:1"}});
  rig.runtime.await_pull("second:1");
  const Call first = rig.enqueue({.image = "first:1", .pod_name = "web"});
  REQUIRE(run(rig.pulld.ctl({"cancel", "--pod", "default/web"})).status == 0);
  CHECK_THAT(first.wait().error, contains("cancelled"));
  CHECK_THAT(rig.pulld.client().pull({.image = "second:1", .pod_name = "web"}).wait().error,
             contains("cancelled"));
  CHECK(eventually([&] { return rig.runtime.open_pulls().empty(); }));
  rig.runtime.let_pulls_succeed();
  CHECK(eventually([&] {
    return rig.pulld.client().pull({.image = "first:1", .pod_name = "web"}).wait().ok();
  }));
}

TEST_CASE("a higher spec.priority goes first, also if it is told after the call") {
  WatchedRig rig;
  rig.pause();
  rig.watch.tell({"batch"});
  const Call batch = rig.enqueue({.image = "batch:1", .pod_name = "batch"});
  const Call urgent = rig.enqueue({.image = "urgent:1", .pod_name = "urgent"});
  rig.watch.tell({.name = "urgent", .priority = 1000});
  rig.sync();
  rig.runtime.let_pulls_succeed();
  rig.resume();
  CHECK((batch.wait().ok() && urgent.wait().ok()));
  CHECK(rig.started() == Names{"urgent:1", "batch:1"});
}

TEST_CASE("a long wait is reported until it is over") {
  WatchedRig rig{serial + "slowPullThreshold: 1h"};
  rig.enqueue({.image = "secret-project:1", .pod_namespace = "bank", .pod_name = "ledger"});
  const Call call = rig.enqueue({.image = "app:1", .pod_name = "web"});
  const auto told = [&](FakeWatch::Reason reason) {
    for (const FakeWatch::Report& report : rig.watch.reports()) {
      if (report.pod_name == "web" && report.reason == reason) return std::optional{report.message};
    }
    return std::optional<std::string>{};
  };
  REQUIRE(eventually([&] { return told(FakeWatch::Reason::waiting).has_value(); }));
  CHECK(told(FakeWatch::Reason::waiting) ==
        "The pull of image \"app:1\" waits: 1 pull is ahead (1 from outside this namespace)");
  // A pulld-watch that did not know the pod yet has dropped the first.
  CHECK(eventually([&] {
    return std::ranges::count(rig.watch.reports(), "web", &FakeWatch::Report::pod_name) > 1;
  }));
  call.cancel();
  CHECK(eventually([&] { return told(FakeWatch::Reason::over).has_value(); }));
}

TEST_CASE("a new stream replaces the old one, and bad messages harm nothing") {
  WatchedRig rig;
  rig.watch.tell({"stays", {"kept:1"}});
  rig.watch.tell({"vanishes", {"dropped:1"}});
  const RuntimeCallPtr kept = rig.runtime.await_pull("kept:1");
  wait_for("both", [&] { return rig.pulld.metric("pulld_fetches_ahead") == 2; });

  FakeWatch second{rig.pulld.socket()};
  second.send("\xff\xff\xff");
  second.send({});
  second.tell({"stays", {"kept:1"}});
  second.tell_listed();
  CHECK(eventually([&] { return rig.watch.is_over(); }));
  CHECK(eventually([&] { return rig.pulld.metric("pulld_fetches_ahead") == 1; }));
  CHECK(kept->open());
  CHECK_THAT(rig.pulld.log(), contains("does not parse"));
}

TEST_CASE("a refused pre-pull gets the node's logins, if its image may be open to every pod") {
  const bool for_all = GENERATE(false, true);
  Rig rig{serial + "prePullImages: [base]\nprePullForAllPods: " + (for_all ? "true" : "false")};
  rig.runtime.await_pull("base")->answer(unauthorized);
  const auto warmth = [&] { return run(rig.pulld.ctl({"warm"})).out; };
  REQUIRE(eventually(
      [&] { return warmth().find("pulld-watch is not connected") != std::string::npos; }));

  const FakeWatch watch{rig.pulld.socket(), logins};
  if (!for_all) {
    CHECK(eventually([&] { return warmth().find("set prePullForAllPods") != std::string::npos; }));
    CHECK(rig.pulld.metric("pulld_pre_pull_images", R"(state="failed")") == 1);
    CHECK(rig.runtime.pulls().size() == 1);
    return;
  }
  rig.runtime.await_pull("base", 2)->answer(unauthorized);
  const RuntimeCallPtr last = rig.runtime.await_pull("base", 3);
  CHECK(password_of(last) == "new-token");
  CHECK(rig.pulld.metric("pulld_node_warm") == 0);
  last->succeed();
  CHECK(eventually([&] { return rig.pulld.metric("pulld_node_warm") == 1; }));
}

TEST_CASE("a pre-pull between two tries shows why, and can be cancelled") {
  Rig rig{serial + "prePullImages: [base]"};
  rig.runtime.always(image_method("PullImage"),
                     failure(Code::unknown, "unexpected status: 503 Busy"));
  for (const RuntimeCallPtr& open : rig.runtime.open_pulls()) {
    open->answer(failure(Code::unknown, "unexpected status: 503 Busy"));
  }
  rig.pulld.wait_for_log("next_try=");
  CHECK(eventually([&] {
    const std::string out = run(rig.pulld.ctl({"warm"})).out;
    return out.find("retrying") != std::string::npos && out.find("503 Busy") != std::string::npos;
  }));
  CHECK(run(rig.pulld.ctl({"cancel", "base"})).status == 0);
  CHECK(rig.pulld.metric("pulld_pre_pull_images", R"(cause="cancelled")") == 1);
}

TEST_CASE(
    "a pre-pull that waits for a credential provider tells both errors, and can be cancelled") {
  WatchedRig rig{serial + "prePullImages: [base]"};
  rig.watch.set_login_problem("the plugin exited with 1");
  rig.sync();
  rig.runtime.await_pull("base")->answer(unauthorized);
  wait_for("a retry",
           [&] { return rig.pulld.metric("pulld_pre_pull_images", "credentials") == 1; });
  CHECK_THAT(run(rig.pulld.ctl({"warm"})).out, contains("401") && contains("exited with 1"));
  CHECK(run(rig.pulld.ctl({"cancel", "base"})).out == "pre-pull of base: cancelled\n");
  CHECK(rig.pulld.metric("pulld_pre_pull_images", R"(cause="cancelled")") == 1);
}

TEST_CASE("a pre-pulled image that is removed is not called present, nor pulled again") {
  Rig rig{serial + "prePullImages: [base]"};
  rig.runtime.always(image_method("RemoveImage"), success());
  rig.runtime.await_pull("base")->succeed();
  wait_for("warmth", [&] { return rig.pulld.metric("pulld_node_warm") == 1; });
  REQUIRE(rig.pulld.client().remove_image("id-of-base").ok());
  CHECK(eventually([&] { return rig.pulld.metric("pulld_node_warm") == 0; }));
  CHECK(rig.pulld.metric("pulld_pre_pull_images", R"(cause="removed")") == 1);
  CHECK(rig.runtime.pulls().size() == 1);
}

}  // namespace
}  // namespace pulld::test

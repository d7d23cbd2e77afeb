// What pulld fetches before the kubelet asks, and with whose credentials.

#include <fmt/core.h>

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

TEST_CASE("a pod's images are fetched while its init container runs, and no byte twice") {
  if (!have_cluster("fetching ahead")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 8 * megabyte, team_login);
  const std::string sidecar = rig.add_image("sidecar", 4 * megabyte);
  PodSpec spec = rig.held_pod("web", app);
  spec.images.push_back(rig.registry.reference(sidecar));
  const PodName web = rig.cluster.create_pod(spec);

  rig.await_result(app);
  rig.await_result(sidecar);
  REQUIRE(rig.starts(web, "init-0"));
  const int fetched = rig.layer_requests(app) + rig.layer_requests(sidecar);
  const int resolves = rig.registry.traffic(app).resolves;
  const auto downloads = [&] {
    return rig.node.pulld().metric("pulld_download_duration_seconds_count");
  };
  const double downloads_ahead = downloads();

  rig.node.collect_garbage();
  rig.release_init();
  CHECK(rig.starts(web, "main-0"));
  CHECK(rig.starts(web, "main-1"));
  CHECK(rig.layer_requests(app) + rig.layer_requests(sidecar) == fetched);
  CHECK(downloads() == downloads_ahead);
  // The kubelet's record of who may use the image rests on a pull of its own.
  CHECK(rig.registry.traffic(app).resolves > resolves);
}

TEST_CASE("the kubelet's pull takes over a fetch that is under way") {
  if (!have_cluster("taking over a fetch")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 80 * megabyte, team_login);
  rig.registry.limit_rate(app, 2 * megabyte);
  const PodName web = rig.cluster.create_pod(rig.held_pod("web", app));
  REQUIRE(rig.starts(web, "init-0"));
  rig.await_download(app);
  const int fetched = rig.layer_requests(app);

  rig.release_init();
  wait_for("the kubelet's pull", [&] {
    return rig.events_text(web).find("Pulling image \"" + rig.registry.reference(app)) !=
           std::string::npos;
  });
  rig.registry.limit_rate(app, 0);
  CHECK(rig.starts(web));
  CHECK(rig.layer_requests(app) == fetched);
}

TEST_CASE("nothing is fetched that the kubelet would not get") {
  if (!have_cluster("the policies for a fetch ahead")) return left_out();
  Rig rig{"imagePolicy: [{name: no-miners, deny: ['*/miner-*']}]"};
  const std::string local = rig.add_image("local", megabyte);
  const std::string miner = rig.add_image("miner", megabyte);
  PodSpec never = rig.held_pod("never", local);
  never.pull_policy = "Never";
  rig.cluster.create_pod(never);
  rig.cluster.create_pod(rig.held_pod("denied", miner));

  rig.fetch_for_new_pod();
  for (const std::string& image : {local, miner}) {
    CAPTURE(image);
    CHECK_FALSE(rig.is_being_pulled(image));
    CHECK(rig.registry.traffic(image).requests == 0);
  }
}

TEST_CASE("a fetch with a wrong secret fails silently, and once") {
  if (!have_cluster("a failed fetch ahead")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", megabyte, "team:another-password");
  const PodName web = rig.cluster.create_pod(rig.held_pod("web", app));
  wait_for("the fetch to fail",
           [&] { return rig.registry.traffic(app).refusals > 0 && !rig.is_being_pulled(app); });
  const int requests = rig.registry.traffic(app).requests;

  // Neither news of the pod, nor hearing of it anew, nor the wait for another's event repeats it.
  rig.cluster.label_pod(web, "edited", "yes");
  rig.fetch_for_new_pod();
  rig.node.start_watch();
  const std::string slow = rig.add_image("slow", 40 * megabyte);
  rig.registry.limit_rate(slow, 2 * megabyte);
  rig.await_event(rig.cluster.create_pod(rig.pod("slow", slow)), "PullProgress");
  CHECK(rig.registry.traffic(app).requests == requests);
  CHECK_THAT(rig.events_text(web), !contains(app) && !contains("PullRetrying"));

  rig.release_init();
  rig.await_event(web, "Failed");
  CHECK_THAT(rig.events_text(web),
             contains("401 Unauthorized") || contains("authorization failed"));
  CHECK(rig.registry.traffic(app).requests > requests);
}

TEST_CASE("the node's credential provider serves a pod's fetch") {
  if (!have_cluster("a credential provider")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("cloud/app", 4 * megabyte, node_login);
  PodSpec spec = rig.held_pod("web", app);
  // A pod's secret comes before the provider, and this image refuses it.
  spec.pull_secret = GENERATE("", "login");
  CAPTURE(spec.pull_secret);
  const PodName web = rig.cluster.create_pod(spec);

  rig.await_result(app);
  const int fetched = rig.layer_requests(app);
  rig.release_init();
  CHECK(rig.starts(web));
  CHECK(rig.layer_requests(app) == fetched);
}

TEST_CASE("the node's credential provider serves a pre-pull") {
  if (!have_cluster("a pre-pull with a credential provider")) return left_out();
  Rig rig;
  const bool for_all_pods = GENERATE(false, true);
  CAPTURE(for_all_pods);
  const std::string base = rig.add_image("cloud/base", 4 * megabyte, node_login);
  rig.reconfigure(fmt::format("prePullImages: ['{}']\nprePullForAllPods: {}",
                              rig.registry.reference(base), for_all_pods));

  rig.await_result(base);
  const int fetched = rig.layer_requests(base);
  CHECK(rig.pulld_shows(base) == for_all_pods);
  CHECK(eventually([&] { return run(rig.pulld.ctl({"warm"})).status == 0; }));
  CHECK_THAT(run(rig.pulld.ctl({"warm"})).out, contains("present"));

  rig.node.collect_garbage();
  CHECK(rig.starts(rig.cluster.create_pod(rig.pod("web", base))));
  CHECK(rig.layer_requests(base) == fetched);
}

}  // namespace
}  // namespace pulld::test

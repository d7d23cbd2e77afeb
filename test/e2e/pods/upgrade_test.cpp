// What pods and their images see of pulld's upgrade and of its removal.

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

constexpr Bytes image_size = 26 * mebibyte;

TEST_CASE("pods that wait through an upgrade get no error, and no byte is fetched twice") {
  if (!have_cluster("an upgrade of pulld")) return left_out();
  Rig rig;
  // One image at a time, or pulld might pause one for the other on a containerd with few permits.
  const bool fetched_ahead = GENERATE(false, true);
  CAPTURE(fetched_ahead);
  const std::string app = rig.add_image("app", image_size, fetched_ahead ? team_login : "");
  rig.registry.set_fault(app, Fault::ignores_range);
  rig.registry.limit_rate(app, 300'000);
  // A static pod's image is never fetched ahead.
  if (!fetched_ahead) rig.node.add_pod({.name = "static", .image = rig.registry.reference(app)});
  const PodName pod = fetched_ahead ? rig.cluster.create_pod(rig.held_pod("web", app))
                                    : PodName{.name = "static-" + node_name};
  rig.await_download(app);
  rig.release_init();
  const auto pod_waits = [&] { return rig.pulld.metric("pulld_waiting_callers") == 1; };
  wait_for("the kubelet's call", pod_waits);
  // The registry would now refuse the kubelet's pull, if it were sent again.
  if (!fetched_ahead) rig.registry.set_login(app, "changed:meanwhile");

  for (int round = 0; round < 2; ++round) {
    rig.pulld.hand_over();
    wait_for("the kubelet's call", pod_waits);
  }
  rig.registry.limit_rate(app, 0);
  CHECK(rig.starts(pod, fetched_ahead ? "main-0" : "static"));
  CHECK_THAT(rig.events_text(pod), !contains("Failed"));
  CHECK(rig.layer_requests(app) == 2);
  CHECK(rig.pulld.process().wait() == 0);
  CHECK(eventually([&] { return rig.node.is_watched(); }));
  CHECK(rig.starts(rig.cluster.create_pod(rig.pod("later", rig.add_image("later", megabyte)))));

  if (!fetched_ahead) rig.node.remove_pod("static");
  rig.pulld.stop();
  rig.pulld.start();
}

TEST_CASE("--release-leases frees the disk, and leaves no private image behind") {
  if (!have_cluster("the removal of pulld")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", image_size, team_login);
  rig.registry.close_gate(app, 0.5);
  rig.cluster.create_pod(rig.held_pod("web", app));
  wait_for("half of the image",
           [&] { return rig.registry.traffic(app).layer_bytes >= image_size / 3; });
  rig.pulld.stop(SIGKILL);
  // As if the attempt had ended just as pulld died: the image has a record, and a mark.
  rig.registry.open_gate(app);
  const std::size_t colon = team_login.find(':');
  REQUIRE(rig.node.runtime()
              .pull({.image = rig.registry.reference(app),
                     .username = team_login.substr(0, colon),
                     .password = team_login.substr(colon + 1)})
              .wait()
              .ok());
  REQUIRE(rig.containerd_has(app));
  const Bytes used = rig.node.used_bytes();

  const Output released = run(
      {.argv = {built_program("pulld"), "--release-leases", "--config", rig.pulld.config_file()}});
  INFO(released.err);
  CHECK(released.status == 0);
  CHECK_FALSE(rig.containerd_has(app));
  for (const std::string& lease : rig.node.leases()) CHECK_THAT(lease, !contains("pulld-"));
  CHECK(eventually([&] { return rig.node.used_bytes() < used - image_size; }));
  rig.pulld.start();
}

}  // namespace
}  // namespace pulld::test

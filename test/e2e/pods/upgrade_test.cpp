// What pods and their images see of pulld's upgrade and of its removal.

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

constexpr Bytes image_size = 26 * mebibyte;

TEST_CASE("pods that wait through an upgrade get no error, and no byte is fetched twice") {
  if (!have_cluster("an upgrade of pulld")) return left_out();
  Rig rig{"serializeImagePulls: false\n"};
  // The first is fetched ahead, and its pod joins that. The second is the kubelet's own pull, which
  // the registry would refuse if it were sent again.
  const std::string ahead = rig.add_image("ahead", image_size, team_login);
  const std::string own = rig.add_image("own", image_size);
  for (const std::string& image : {ahead, own}) {
    rig.registry.set_fault(image, Fault::ignores_range);
    rig.registry.limit_rate(image, 300'000);
  }
  const PodName joins = rig.cluster.create_pod(rig.held_pod("joins", ahead));
  rig.await_download(ahead);
  rig.release_init();
  // Or the other pod's pull would pause the fetch.
  wait_for("the first call", [&] { return rig.pulld.metric("pulld_waiting_callers") == 1; });
  rig.node.add_pod({.name = "static", .image = rig.registry.reference(own)});
  rig.await_download(own);
  wait_for("both calls", [&] { return rig.pulld.metric("pulld_waiting_callers") == 2; });
  rig.registry.set_login(own, "changed:meanwhile");

  for (int round = 0; round < 2; ++round) {
    rig.pulld.hand_over();
    wait_for("both calls", [&] { return rig.pulld.metric("pulld_waiting_callers") == 2; });
  }
  const std::string later = rig.add_image("later", megabyte);
  CHECK(rig.starts(rig.cluster.create_pod(rig.pod("later", later))));
  for (const std::string& image : {ahead, own}) rig.registry.limit_rate(image, 0);

  const PodName static_pod{.name = "static-" + node_name};
  CHECK(rig.starts(joins));
  CHECK(rig.starts(static_pod, "static"));
  CHECK_THAT(rig.events_text(joins) + rig.events_text(static_pod), !contains("Failed"));
  CHECK(rig.layer_requests(ahead) == 2);
  CHECK(rig.layer_requests(own) == 2);
  CHECK(rig.pulld.process().wait() == 0);
  CHECK(eventually([&] { return rig.node.is_watched(); }));

  rig.node.remove_pod("static");
  rig.pulld.stop();
  rig.pulld.start();
}

TEST_CASE("--release-leases frees the disk, and leaves no private image behind") {
  if (!have_cluster("the removal of pulld")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", image_size, team_login);
  rig.registry.close_gate(app, 0.5);
  rig.cluster.create_pod(rig.held_pod("web", app));
  wait_for("half of the image", [&] { return rig.node.partial_bytes() >= image_size / 3; });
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

// pulld-watch finds its way back after every outage, and pods never depend on it.

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

TEST_CASE("pods start without pulld-watch, which catches up when it returns") {
  if (!have_cluster("a node without pulld-watch")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 4 * megabyte, team_login);
  const std::string later = rig.add_image("later", 4 * megabyte, team_login);
  // One that hangs leaves its stream to pulld open.
  const int signal_number = GENERATE(SIGKILL, SIGSTOP);
  CAPTURE(signal_number);
  rig.node.watch().signal(signal_number);

  rig.cluster.create_pod(rig.held_pod("held", later));
  CHECK(rig.starts(rig.cluster.create_pod(rig.pod("web", app))));
  CHECK(rig.registry.traffic(later).requests == 0);

  rig.node.start_watch();
  rig.await_result(later);
}

TEST_CASE("a restarted pulld hears of the pods again, and goes on with their fetches") {
  if (!have_cluster("a restart of pulld")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 26 * mebibyte, team_login);
  rig.registry.close_gate(app, 0.5);
  const PodName web = rig.cluster.create_pod(rig.held_pod("web", app));
  REQUIRE(rig.starts(web, "init-0"));
  wait_for("half of the image",
           [&] { return rig.registry.traffic(app).layer_bytes >= 13 * mebibyte; });

  REQUIRE(rig.pulld.stop() == 0);
  rig.registry.open_gate(app);
  rig.pulld.start();
  rig.await_result(app);
  CHECK(rig.registry.traffic(app).range_requests > 0);
  CHECK_FALSE(rig.pulld_shows(app));
  rig.release_init();
  CHECK(rig.starts(web));
}

TEST_CASE("pulld-watch outlives the API server, and comes back with the rotated certificate") {
  if (!have_cluster("a restart of the API server")) return left_out();
  Rig rig;
  rig.fetch_for_new_pod();
  rig.cluster.kill_api_server();
  CHECK(eventually([&] { return !rig.node.is_watched(); }));
  const std::string app = rig.add_image("app", megabyte);
  rig.node.add_pod({.name = "static", .image = rig.registry.reference(app)});
  CHECK(rig.starts({.name = "static-" + node_name}, "static"));
  rig.node.remove_pod("static");

  rig.cluster.rotate_node_certificate();
  rig.cluster.start_api_server();
  rig.fetch_for_new_pod();
  CHECK(rig.node.watch().running());
  // The later cases need the kubelet back too.
  CHECK(rig.starts(rig.cluster.create_pod(rig.pod("web", app))));
}

}  // namespace
}  // namespace pulld::test

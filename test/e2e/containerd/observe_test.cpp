// Observe-only mode, in front of a real containerd.

#include "e2e/containerd/rig.hpp"
#include "support/fake_watch.hpp"

namespace pulld::test {
namespace {

const std::string observing = "observeOnly: true\n" + serial;

void reload(Rig& rig, const std::string& config) {
  const double before = rig.pulld.metric("pulld_config_reloads_total");
  rig.pulld.write_config(config);
  rig.pulld.process().signal(SIGHUP);
  wait_for("the reload", [&] { return rig.pulld.metric("pulld_config_reloads_total") > before; });
}

TEST_CASE("an observed stall is measured, and is left alone") {
  if (!have_node("observe-only mode")) return left_out();
  Rig rig{observing};
  rig.measure_link();
  rig.registry.add(sized_image("small", megabyte));
  const Call large = rig.pull_halfway("large");
  const Call small = rig.pull("small", "other");
  rig.await_callers(2);
  wait_for("the stall", [&] { return rig.pulld.metric("pulld_stalls_total") == 1; });
  CHECK(rig.registry.traffic("small").requests == 0);

  rig.registry.open_gate("large");
  rig.check_pulled(large, "large");
  rig.check_pulled(small, "small");
  CHECK(rig.registry.traffic("large").resolves == 1);
  CHECK(rig.registry.traffic("large").range_requests == 0);
  Bytes payload = 0;
  for (const char* name : {"yardstick", "large", "small"}) {
    payload += rig.registry.image(name).payload_bytes;
  }
  CHECK(rig.pulld.metric("pulld_downloaded_bytes_total") == static_cast<double>(payload));
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("an image that was fetched ahead in private stays private once pulld only observes") {
  if (!have_node("observe-only mode")) return left_out();
  Rig rig{serial};
  ImageSpec spec = sized_image("app", 2 * megabyte);
  spec.login = "team:secret";
  const std::string image = rig.registry.add(spec);
  REQUIRE(rig.pulld.client().answers());
  FakeWatch watch{rig.pulld.socket(), {{"team", "secret", true}}};
  watch.tell({"web", {image}});
  wait_for("the fetch ahead",
           [&] { return rig.pulld.metric("pulld_fetches_ahead_finished_total", "success") == 1; });

  reload(rig, observing);
  CHECK_FALSE(rig.pulld.client().has_image(image));
  CHECK_FALSE(rig.pull("app", "stranger").wait().ok());
  CHECK_FALSE(rig.pulld.client().has_image(image));
  rig.check_pulled(
      rig.pulld.client().pull(
          {.image = image, .pod_name = "web", .username = "team", .password = "secret"}),
      "app");
  CHECK(rig.pulld.client().has_image(image));
}

}  // namespace
}  // namespace pulld::test

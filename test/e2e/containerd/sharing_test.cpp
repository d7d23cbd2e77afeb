// What pulls share with other programs' pulls, with images on the node and with an earlier pulld.

#include <fmt/core.h>

#include "e2e/containerd/rig.hpp"
#include "runtime/containerd/retention.hpp"

namespace pulld::test {
namespace {

const LayerSpec base{"base", 13 * mebibyte};

ImageSpec on_base(const std::string& name, Bytes own = megabyte) {
  return {.name = name, .content = {.layers = {base, {name, own}}}};
}

// A pull straight from containerd, as by crictl, that hangs within the base layer.
Call hang_outside_pulld(Rig& rig) {
  const std::string image = rig.registry.add({.name = "outside", .content = {.layers = {base}}});
  rig.registry.close_gate("outside", 0.5);
  Call call = rig.node.runtime().pull({.image = image});
  wait_for("half of the layer", [&] { return rig.node.partial_bytes() >= 6 * mebibyte; });
  return call;
}

TEST_CASE("a layer that hangs in a pull outside pulld blocks no other image") {
  if (!have_node("a pull outside pulld")) return left_out();
  Rig rig{serial + "slowPullThreshold: 1h"};
  hang_outside_pulld(rig);
  rig.registry.add(on_base("first"));
  rig.registry.add(on_base("second"));
  rig.registry.add(sized_image("healthy", 16 * megabyte));
  const Call first = rig.pull("first");
  const Call second = rig.pull("second");
  rig.await_callers(2);

  rig.check_pulled(rig.pull("healthy"), "healthy");
  CHECK_FALSE(first.done());
  rig.registry.open_gate("outside");
  rig.check_pulled(first, "first");
  rig.check_pulled(second, "second");
}

TEST_CASE("a pull behind a layer that hangs outside pulld fails at the progress timeout") {
  if (!have_node("a pull outside pulld")) return left_out();
  Rig rig{serial + "imagePullProgressTimeout: 3s"};
  const Call outside = hang_outside_pulld(rig);
  rig.registry.add(on_base("app"));

  CHECK_THAT(rig.pull("app").wait().error, contains("no progress for 3s"));
  rig.registry.open_gate("outside");
  CHECK(outside.wait().ok());
}

TEST_CASE(
    "an abandoned pull keeps no removed image on the disk, and the metric says what it keeps") {
  if (!have_node("the disk that leases hold")) return left_out();
  Rig rig{serial};
  const std::string old = rig.registry.add(on_base("old"));
  rig.registry.add(on_base("new", 13 * mebibyte));
  const Bytes empty = rig.node.used_bytes();
  rig.check_pulled(rig.pull("old"), "old");
  rig.registry.close_gate("new", 0.5);
  const Call call = rig.pull("new");
  wait_for("half of its own layer", [&] { return rig.node.partial_bytes() >= 6 * mebibyte; });
  call.cancel();
  wait_for("the download to stop", [&] { return rig.registry.traffic("new").downloading == 0; });

  REQUIRE(rig.pulld.client().remove_image(old).ok());
  CHECK(eventually([&] {
    rig.node.collect_garbage();
    const Bytes partial = rig.node.partial_bytes();
    return rig.node.used_bytes() < empty + partial + mebibyte &&
           rig.pulld.metric("pulld_idle_lease_bytes") == static_cast<double>(partial);
  }));
  rig.registry.open_gate("new");
  rig.check_pulled(rig.pull("new"), "new");
  CHECK(rig.registry.traffic("new").range_requests == 1);
}

TEST_CASE("an abandoned pull's whole layers are not downloaded again") {
  if (!have_node("an abandoned pull")) return left_out();
  Rig rig{serial};
  rig.registry.add(on_base("app", 80 * mebibyte));
  rig.registry.limit_link(20 * megabyte);
  const Call call = rig.pull("app");
  rig.await_sent("app", 36 * mebibyte);
  call.cancel();
  wait_for("the figure", [&] { return rig.pulld.metric("pulld_idle_lease_bytes") > 0; });
  rig.node.collect_garbage();

  rig.registry.limit_link(0);
  rig.check_pulled(rig.pull("app"), "app");
  rig.check_resumed("app");
}

TEST_CASE("a lease that pulld 0.1 left, with no label for its purpose, is adopted") {
  if (!have_node("an upgrade")) return left_out();
  Rig rig{serial};
  rig.pulld.stop();
  const std::string image = rig.registry.add(sized_image("app", 26 * mebibyte));
  const std::string lease = runtime::make_lease_id(image, 1);
  rig.node.create_lease(lease, {{"containerd.io/gc.expire", "2200-01-01T00:00:00Z"}});
  rig.registry.close_gate("app", 0.5);
  const Call call =
      rig.node.runtime().pull({.image = image}, {.metadata = {{"containerd-lease", lease}}});
  wait_for("half of it", [&] { return rig.node.partial_bytes() >= 12 * mebibyte; });
  call.cancel();
  wait_for("the download to stop", [&] { return rig.registry.traffic("app").downloading == 0; });

  rig.pulld.start();
  CHECK(eventually([&] { return rig.pulld.metric("pulld_idle_lease_bytes") >= 12 * mebibyte; }));
  rig.node.collect_garbage();
  rig.registry.open_gate("app");
  rig.check_pulled(rig.pull("app"), "app");
  rig.check_resumed("app");
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("every byte of a quick pull is counted, and none that was on the node") {
  if (!have_node("the count of downloaded bytes")) return left_out();
  Rig rig{serial};
  Bytes sent = 0;
  for (int i = 0; i < 6; ++i) {
    const std::string name = fmt::format("app{}", i);
    rig.registry.add(on_base(name));
    rig.check_pulled(rig.pull(name), name);
    rig.check_pulled(rig.pull(name), name);
    sent += rig.registry.traffic(name).layer_bytes;
  }
  CHECK(rig.pulld.metric("pulld_downloaded_bytes_total") == static_cast<double>(sent));
}

}  // namespace
}  // namespace pulld::test

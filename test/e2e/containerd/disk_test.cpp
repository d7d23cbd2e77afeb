// Images that do not fit on the node's disk, or only just.

#include "e2e/containerd/rig.hpp"

namespace pulld::test {
namespace {

constexpr Bytes disk = 48 * megabyte;

TEST_CASE("a disk that fills gives the caller containerd's error, and gets its space back") {
  if (!have_node("a full disk")) return left_out();
  // It fills during the download, the first unpack or the second.
  const Bytes size = GENERATE(100 * megabyte, 36 * megabyte, 28 * megabyte);
  CAPTURE(size);
  Rig rig{serial, {.storage_bytes = disk}};
  rig.registry.add(sized_image("huge", size));
  rig.registry.add(sized_image("modest", 16 * megabyte));
  const Bytes before = rig.node.used_bytes();

  // The download may outrun the guard, which needs two looks at it.
  CHECK_THAT(rig.pull("huge").wait().error, contains("no space left"));
  CHECK(rig.pulld.metric("pulld_attempts_total") == 1);
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
  CHECK(eventually([&] { return rig.node.used_bytes() < before + megabyte; }));
  rig.check_pulled(rig.pull("modest"), "modest");
}

TEST_CASE("an image that cannot fit is refused before its bytes come, with both sizes") {
  if (!have_node("the disk guard")) return left_out();
  Rig rig{serial, {.storage_bytes = disk}};
  rig.registry.add(sized_image("huge", 40 * megabyte));
  rig.registry.close_gate("huge");

  const std::string error = rig.pull("huge").wait().error;
  CHECK_THAT(error, contains("it needs at least 76.0 MB more, and at most 4"));
  CHECK(rig.pulld.metric("pulld_pulls_finished_total", R"(result="no_space")") == 1);
  CHECK(eventually([&] { return rig.node.leases().empty(); }));

  rig.registry.add(sized_image("snug", 22 * megabyte));
  rig.registry.limit_rate("snug", 20 * megabyte);
  rig.check_pulled(rig.pull("snug"), "snug");
}

TEST_CASE("an image that would fit once an unused one is collected waits short of a full disk") {
  if (!have_node("the disk guard")) return left_out();
  Rig rig{serial, {.storage_bytes = 200 * megabyte}};
  rig.registry.add(sized_image("unused", 80 * megabyte));
  rig.check_pulled(rig.pull("unused"), "unused");
  rig.registry.add({.name = "app", .content = {.layers = own_layers("app", 60 * megabyte, 1)}});
  // The gate stands in the last 3 % of the disk.
  const Bytes room = 200 * megabyte - rig.node.used_bytes();
  rig.registry.close_gate("app", static_cast<double>(room - 3 * megabyte) / (60 * megabyte));
  const Call call = rig.pull("app");

  wait_for("the pause",
           [&] { return rig.pulld.metric("pulld_pauses_total", R"(reason="disk_space")") == 1; });
  CHECK_THAT(run(rig.pulld.ctl({"status"})).out, contains("waiting for disk space"));
  rig.registry.open_gate("app");
  REQUIRE(rig.pulld.client().remove_image(rig.registry.reference("unused")).ok());
  rig.check_pulled(call, "app");
  rig.check_resumed("app");
}

TEST_CASE("a background pull of data that does not compress comes where it fits") {
  if (!have_node("the disk guard")) return left_out();
  Rig rig{serial, {.storage_bytes = disk}};
  const std::string image = rig.registry.add(sized_image("app", 15 * megabyte));
  rig.registry.limit_rate("app", 20 * megabyte);

  CHECK(run(rig.pulld.ctl({"pull", "--priority", "background", image})).status == 0);
}

TEST_CASE("a background pull that would pass the kubelet's thresholds is not made") {
  if (!have_node("the disk guard")) return left_out();
  Rig rig{serial + "backgroundDiskReserve: 50%\n", {.storage_bytes = disk}};
  const std::string image = rig.registry.add(sized_image("app", 14 * megabyte));
  rig.registry.close_gate("app");

  const Output output = run(rig.pulld.ctl({"pull", "--priority", "background", image}));
  CHECK(output.status == 1);
  CHECK_THAT(output.out + output.err, contains("backgroundDiskReserve"));
  rig.registry.open_gate("app");
  rig.check_pulled(rig.pull("app"), "app");
}

}  // namespace
}  // namespace pulld::test

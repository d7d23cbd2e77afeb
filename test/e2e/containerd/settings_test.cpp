// containerd as it is configured in the field. A version without some setting ignores it, so each
// test runs on whichever containerd is on PATH.

#include "e2e/containerd/rig.hpp"
#include "pulld/runtime_config/containerd.hpp"

namespace pulld::test {
namespace {

const std::string transfer = "[plugins.\"io.containerd.transfer.v1.local\"]\n";
const std::string in_parts = transfer + "concurrent_layer_fetch_buffer = 4194304\n";

bool is_at_least_2_1(Node& node) {
  return runtime_config::find_version(node.containerd_version()) >=
         runtime_config::Version{2, 1, 0};
}

TEST_CASE("under each setting a healthy image passes a stuck one, and is fetched once") {
  if (!have_node("containerd's settings")) return left_out();
  const std::string toml =
      GENERATE(as<std::string>{}, in_parts,
               in_parts + "max_concurrent_downloads = 48\nmax_concurrent_unpacks = 256\n",
               transfer + "max_concurrent_downloads = 48\nmax_concurrent_unpacks = 2\n",
               std::string{"[plugins.\"io.containerd.grpc.v1.cri\".containerd]\n"
                           "discard_unpacked_layers = true\n"});
  CAPTURE(toml);
  Rig rig{serial, {.containerd_toml = toml}};
  rig.measure_link();
  rig.registry.add(sized_image("stuck", 40 * megabyte, Fault::stall));
  rig.registry.add(sized_image("app", 20 * megabyte));
  const Call stuck = rig.pull("stuck");
  rig.await_sent("stuck", 8 * megabyte);

  rig.check_pulled(rig.pull("app"), "app");
  CHECK_FALSE(stuck.done());
  CHECK_THAT(rig.pulld.log(),
             contains("total_bytes=" + std::to_string(rig.registry.image("app").payload_bytes)));
}

TEST_CASE("the error of a registry that refuses a layer's parts names the setting") {
  if (!have_node("layers in parts")) return left_out();
  Rig rig{serial, {.containerd_toml = in_parts}};
  rig.registry.add(sized_image("app", 20 * megabyte));
  rig.registry.refuse("app", Step::range, {GENERATE(400, 416, 501)});

  const Reply reply = rig.pull("app").wait();
  INFO(reply.error);
  CHECK(reply.ok() == !is_at_least_2_1(rig.node));
  CHECK(contains("--fetch-in-parts").match(reply.error) == is_at_least_2_1(rig.node));
}

TEST_CASE("a registry that compresses on the wire is sized by its blobs, and never seems stalled") {
  if (!have_node("compression on the wire")) return left_out();
  Rig rig{adaptive};
  rig.registry.add(sized_image("app", 12 * megabyte, Fault::compresses));
  rig.registry.limit_rate("app", 4 * megabyte);
  rig.check_pulled(rig.pull("app"), "app");
  CHECK(rig.pulld.metric("pulld_downloaded_bytes_total") ==
        static_cast<double>(rig.registry.image("app").payload_bytes));
  CHECK(rig.pulld.metric("pulld_attempts_total") == 1);
}

TEST_CASE("an index with two manifests for the node is pulled without a pause or a time-out") {
  if (!have_node("several manifests")) return left_out();
  Rig rig{adaptive + "imagePullProgressTimeout: 4s\n"};
  // On 2.1+ the second is done long before the first, and then must not stand for the image.
  rig.registry.add({.name = "app",
                    .content = {.layers = own_layers("app", 24 * megabyte),
                                .multi_platform = true,
                                .second_manifest = own_layers("variant", 2 * megabyte)}});
  rig.registry.limit_rate("app", 4 * megabyte);
  rig.check_pulled(rig.pull("app"), "app");
  CHECK(rig.pulld.metric("pulld_attempts_total") == 1);
}

}  // namespace
}  // namespace pulld::test

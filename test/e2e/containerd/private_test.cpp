// Images that pulld keeps out of the kubelet's sight, and those that it must leave alone.

#include <fmt/core.h>

#include "e2e/containerd/rig.hpp"
#include "support/fake_watch.hpp"

namespace pulld::test {
namespace {

// As `kind load` does, with an archive in the form of `docker save`.
void import_image(Node& node, const std::string& reference) {
  const TempDir dir;
  const Layer layer = make_layer({"imported", 1000});
  write_file(dir / "layer", layer.gzipped_tar);
  write_file(dir / "config",
             fmt::format(R"({{"os":"linux","rootfs":{{"type":"layers","diff_ids":["{}"]}}}})",
                         layer.diff_id));
  write_file(
      dir / "manifest.json",
      fmt::format(R"([{{"Config":"config","RepoTags":["{}"],"Layers":["layer"]}}])", reference));
  must_run({"tar", "-C", dir.path(), "-cf", dir / "image.tar", "layer", "config", "manifest.json"});
  must_run({"ctr", "--address", node.runtime_socket(), "--namespace", "k8s.io", "images", "import",
            "--no-unpack", "--all-platforms", dir / "image.tar"});
}

bool has_mark(Node& node) {
  return std::ranges::any_of(node.leases(),
                             [](const std::string& id) { return id.starts_with("pulld-mark-"); });
}

TEST_CASE("an image that an operator imports while a pull of its name hangs is left alone") {
  if (!have_node("an import beside a private pull", {"ctr"})) return left_out();
  Rig rig{unlimited};
  const std::string image = rig.registry.add(sized_image("app", megabyte, Fault::mute));
  REQUIRE(rig.pulld.client().answers());
  FakeWatch watch{rig.pulld.socket(), {{"team", "secret", true}}};
  watch.tell({"web", {image}});
  REQUIRE(eventually([&] { return rig.registry.traffic("app").held > 0; }));
  REQUIRE(has_mark(rig.node));

  import_image(rig.node, image);
  REQUIRE(eventually([&] { return rig.node.runtime().has_image(image); }));
  watch.tell_gone("web");
  CHECK(eventually([&] { return rig.pulld.client().has_image(image); }));
  CHECK(rig.node.runtime().has_image(image));
}

TEST_CASE("a private pre-pull stays warm through a reload and a restart, and is fetched once") {
  if (!have_node("a private pre-pull")) return left_out();
  Rig rig{unlimited};
  ImageSpec spec = sized_image("base", 2 * megabyte);
  spec.login = "node:token";
  rig.pulld.write_config("prePullImages: ['" + rig.registry.add(spec) + "']\n");
  const std::vector<FakeWatch::Login> logins{{"node", "token"}};
  const auto is_warm = [&] { return run(rig.pulld.ctl({"warm"})).status == 0; };
  const auto is_idle = [&] { return rig.pulld.metric("pulld_pulls") == 0; };
  {
    const FakeWatch watch{rig.pulld.socket(), logins};
    rig.pulld.process().signal(SIGHUP);
    REQUIRE(eventually([&] { return rig.pulld.metric("pulld_pre_pull_images", "present") == 1; }));
  }
  const Traffic before = rig.registry.traffic("base");

  rig.pulld.process().signal(SIGHUP);
  REQUIRE(eventually(
      [&] { return rig.registry.traffic("base").refusals > before.refusals && is_idle(); }));
  CHECK(is_warm());

  rig.pulld.stop();
  rig.pulld.start();
  const FakeWatch watch{rig.pulld.socket(), logins};
  CHECK(eventually(is_warm));
  CHECK(rig.registry.traffic("base").layer_bytes == before.layer_bytes);
  CHECK_FALSE(rig.pulld.client().has_image(rig.registry.reference("base")));
}

TEST_CASE("a node that has its pre-pulls is warm while their registry is down") {
  if (!have_node("a pre-pull in an outage")) return left_out();
  Rig rig{unlimited};
  const std::string image = rig.registry.add(sized_image("base", megabyte));
  rig.check_pulled(rig.pull("base"), "base");
  rig.registry.set_fault("base", Fault::unavailable);
  rig.pulld.write_config("prePullImages: ['" + image + "']\n");
  rig.pulld.process().signal(SIGHUP);
  REQUIRE(eventually([&] { return contains("503").match(run(rig.pulld.ctl({"warm"})).out); }));
  CHECK(run(rig.pulld.ctl({"warm"})).status == 0);
  CHECK(rig.pulld.metric("pulld_node_warm") == 1);
}

}  // namespace
}  // namespace pulld::test

// Registries that misbehave as real ones do, where the outcome rests on what containerd makes of
// it.

#include "e2e/containerd/rig.hpp"

namespace pulld::test {
namespace {

ImageSpec one_layer(const std::string& name, Bytes size, Fault fault = Fault::none) {
  return {.name = name, .content = {.layers = own_layers(name, size, 1)}, .fault = fault};
}

// Leaves half of the image on the node, with no caller.
void abandon_halfway(Rig& rig, const std::string& name) {
  rig.pull_halfway(name).cancel();
  wait_for("the download to stop", [&] { return rig.registry.traffic(name).downloading == 0; });
  rig.registry.open_gate(name);
}

TEST_CASE("kept bytes fail no pull, whatever the registry makes of Range") {
  if (!have_node("a registry that cannot resume")) return left_out();
  constexpr int ignored = 200;
  const int status = GENERATE_COPY(ignored, 400, 403, 404, 416, 501);
  CAPTURE(status);
  Rig rig{serial};
  abandon_halfway(rig, "app");
  if (status == ignored) {
    rig.registry.set_fault("app", Fault::ignores_range);
  } else {
    rig.registry.refuse("app", Step::range, {.status = status});
  }

  rig.check_pulled(rig.pull("app"), "app");
  CHECK(rig.registry.traffic("app").range_requests > 0);
  // The half that was lost, and the whole once.
  CHECK(rig.registry.traffic("app").layer_bytes <
        rig.registry.image("app").payload_bytes * 3 / 2 + mebibyte);
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("a pause fails no pull where Range gets 400") {
  if (!have_node("a registry that refuses Range")) return left_out();
  Rig rig{serial};
  rig.registry.add(sized_image("large", 80 * megabyte));
  rig.registry.add(sized_image("small", megabyte));
  rig.registry.refuse("large", Step::range, {.status = 400});
  rig.registry.limit_link(10 * megabyte);

  const Call large = rig.pull("large");
  rig.await_sent("large", 8 * megabyte);
  rig.check_pulled(rig.pull("small"), "small");
  rig.registry.limit_link(0);
  rig.check_pulled(large, "large");
  CHECK(rig.registry.traffic("large").refusals > 0);
}

TEST_CASE("a layer that was corrupted once is fetched again") {
  if (!have_node("a corrupt layer")) return left_out();
  Rig rig{serial};
  rig.registry.add(one_layer("app", 8 * megabyte, Fault::corrupt_once));

  rig.check_pulled(rig.pull("app"), "app");
  CHECK(rig.registry.traffic("app").layer_bytes == 2 * rig.registry.image("app").payload_bytes);
  CHECK(rig.pulld.metric("pulld_retries_total", R"(cause="corrupt")") == 1);
}

TEST_CASE("a redirect that has run out, or a layer that is missing once, gets another attempt") {
  if (!have_node("a layer that is refused once")) return left_out();
  const auto [step, status] = GENERATE(table<Step, int>(
      {{Step::storage, 403}, {Step::storage, 400}, {Step::layer, 404}, {Step::token, 502}}));
  CAPTURE(step, status);
  Rig rig{serial};
  ImageSpec spec = one_layer("app", megabyte);
  spec.redirects = spec.wants_token = true;
  rig.registry.add(spec);
  rig.registry.refuse("app", step, {.status = status, .times = 1});
  const Reply alone = rig.node.runtime().pull({.image = rig.registry.reference("app")}).wait();
  REQUIRE_FALSE(alone.ok());

  rig.registry.refuse("app", step, {.status = status, .times = 1});
  rig.check_pulled(rig.pull("app"), "app");
}

TEST_CASE("a layer that is missing for good reaches the caller in containerd's words") {
  if (!have_node("a missing layer")) return left_out();
  Rig rig{serial};
  const std::string image = rig.registry.add(one_layer("app", megabyte));
  rig.registry.refuse("app", Step::layer, {.status = 404});

  const Reply alone = rig.node.runtime().pull({.image = image}).wait();
  const int requests = rig.registry.traffic("app").requests;
  CHECK(rig.pull("app").wait() == alone);
  CHECK(rig.registry.traffic("app").requests - requests <= 3 * requests);
}

TEST_CASE("credentials that run out between two attempts cost no bytes") {
  if (!have_node("credentials that run out")) return left_out();
  Rig rig{serial};
  ImageSpec spec = sized_image("app", 26 * mebibyte);
  spec.login = "me:first";
  spec.wants_token = true;
  PullRequest request{.image = rig.registry.add(spec), .username = "me", .password = "first"};
  rig.registry.close_gate("app", 0.5);
  const Call call = rig.pulld.client().pull(request);
  wait_for("half of it", [&] { return rig.node.partial_bytes() >= 12 * mebibyte; });

  rig.registry.set_login("app", "me:second");
  rig.node.stop_containerd();
  rig.registry.open_gate("app");
  rig.node.start_containerd();
  CHECK_THAT(call.wait().error, contains("401 Unauthorized"));
  // The kubelet may have further secrets to try before it gets a fresh one.
  CHECK_FALSE(rig.pulld.client().pull(request).wait().ok());
  CHECK(eventually([&] { return rig.pulld.metric("pulld_idle_lease_bytes") >= 12 * mebibyte; }));
  rig.node.collect_garbage();

  request.password = "second";
  rig.check_pulled(rig.pulld.client().pull(request), "app");
  rig.check_resumed("app");
}

TEST_CASE("a caller that asks after a push gets the new image, though the old one is on its way") {
  if (!have_node("a tag that moves")) return left_out();
  Rig rig{serial};
  const Call early = rig.pull_halfway("app");
  rig.registry.add(one_layer("app", megabyte));

  const Call late = rig.pull("app", "late");
  rig.await_callers(2);
  rig.registry.open_gate("app");
  CHECK(early.wait().ok());
  rig.check_pulled(late, "app");
}

}  // namespace
}  // namespace pulld::test

// What the scheduler is told of a real containerd. The test makes the scheduler's decisions.

#include <fmt/core.h>

#include "e2e/containerd/rig.hpp"
#include "support/driver/runtime_driver.hpp"

namespace pulld::test {
namespace {

using namespace std::chrono_literals;
using scheduler::Outcome;
using scheduler::Progress;

constexpr Bytes half =
    6 * mebibyte;  // What containerd shows of a layer that a gate holds half-way.
const LayerSpec base{"base", 13 * mebibyte};

struct Bench {
  explicit Bench(const NodeOptions& options = {}) : node{options} { node.trust(registry.host()); }

  [[nodiscard]] PullRequest request(const std::string& name) const {
    return {.image = registry.reference(name), .username = "me", .password = "hunter2"};
  }

  EndedAttempt attempt(int pull, const std::string& name, Start start = Start::resuming) {
    driver.start(pull, request(name), start);
    return driver.await_end(pull);
  }

  Progress run_halfway(int pull, const std::string& name) {
    registry.close_gate(name, 0.5);
    driver.start(pull, request(name));
    return driver.inspect_until(pull, [](const Progress& progress) {
      return progress.sized && progress.layers.at(0).offset >= half;
    });
  }

  void stop(int pull, const std::string& name) {
    driver.stop(pull);
    driver.await("the hang-up", [&] { return registry.traffic(name).downloading == 0; });
    registry.open_gate(name);
  }

  Registry registry;
  Node node;
  RuntimeDriver driver{node.runtime_socket()};
};

TEST_CASE("containerd's words for a refusal give its kind, and say whether the name was resolved") {
  if (!have_node("containerd's errors")) return left_out();
  struct Case {
    Step step;
    int status;
    Outcome outcome;
  };
  const std::vector<Case> cases{
      {Step::token, 401, Outcome::unauthorized}, {Step::token, 403, Outcome::unauthorized},
      {Step::token, 429, Outcome::throttled},    {Step::token, 502, Outcome::transient},
      {Step::manifest, 403, Outcome::forbidden}, {Step::manifest, 404, Outcome::not_found},
      {Step::manifest, 429, Outcome::throttled}, {Step::manifest, 503, Outcome::transient},
      {Step::layer, 400, Outcome::other_error},  {Step::layer, 401, Outcome::unauthorized},
      {Step::layer, 404, Outcome::not_found},    {Step::layer, 410, Outcome::not_found},
      {Step::layer, 416, Outcome::bad_range},    {Step::layer, 429, Outcome::throttled},
      {Step::layer, 500, Outcome::transient},    {Step::storage, 400, Outcome::other_error},
      {Step::storage, 403, Outcome::forbidden},  {Step::storage, 404, Outcome::not_found}};
  Bench bench;
  int pull = 0;
  for (const auto& [step, status, outcome] : cases) {
    const std::string name = fmt::format("app{}", ++pull);
    ImageSpec spec = sized_image(name, megabyte);
    spec.login = "me:hunter2";
    spec.wants_token = spec.redirects = true;
    bench.registry.add(spec);
    bench.registry.refuse(name, step, {.status = status});

    const EndedAttempt end = bench.attempt(pull, name);
    INFO(end.error);
    CHECK(end.outcome == outcome);
    CHECK(end.resolved == (step == Step::layer || step == Step::storage));
  }
}

TEST_CASE("a corrupt layer is whole after an attempt from zero") {
  if (!have_node("a corrupt layer")) return left_out();
  Bench bench;
  bench.registry.add({.name = "app", .content = {.layers = {base}}, .fault = Fault::corrupt_once});

  const EndedAttempt first = bench.attempt(1, "app");
  INFO(first.error);
  CHECK(first.outcome == Outcome::corrupt);
  CHECK(first.resolved);
  CHECK(bench.attempt(1, "app", Start::from_zero).outcome == Outcome::success);
}

TEST_CASE("an attempt from zero asks for no range, whichever pull left the partial layer") {
  if (!have_node("an attempt from zero")) return left_out();
  Bench bench;
  bench.registry.add({.name = "app", .content = {.layers = {base}}});
  bench.run_halfway(1, "app");
  bench.stop(1, "app");
  const int pull = GENERATE(1, 2);
  if (pull == 2) bench.driver.release(1, true);

  const EndedAttempt end = bench.attempt(pull, "app", Start::from_zero);
  CHECK(end.outcome == Outcome::success);
  CHECK(bench.registry.traffic("app").range_requests == 0);
  CHECK(fetched_bytes(end.progress.value()) == bench.registry.image("app").payload_bytes);
}

TEST_CASE("an attempt from zero spares a layer that another pull is writing") {
  if (!have_node("an attempt from zero")) return left_out();
  Bench bench;
  bench.registry.add({.name = "app", .content = {.layers = {base, {"top", megabyte}}}});
  bench.registry.add({.name = "writer", .content = {.layers = {base}}});
  bench.run_halfway(1, "app");
  bench.stop(1, "app");
  bench.run_halfway(2, "writer");
  bench.driver.await("the writer", [&] { return bench.registry.traffic("writer").held > 0; });
  const int resolves = bench.registry.traffic("app").resolves;

  bench.driver.start(1, bench.request("app"), Start::from_zero);
  bench.driver.await("the attempt",
                     [&] { return bench.registry.traffic("app").resolves > resolves; });
  CHECK(bench.node.partial_bytes() >= half);
  bench.registry.open_gate("writer");
  CHECK(bench.driver.await_end(2).outcome == Outcome::success);
  CHECK(bench.driver.await_end(1).outcome == Outcome::success);
}

TEST_CASE("the last inspection tells the bytes that a pull fetched from those that it inherited") {
  if (!have_node("the last inspection")) return left_out();
  const std::string discarding = R"([plugins."io.containerd.grpc.v1.cri".containerd]
discard_unpacked_layers = true)";
  Bench bench{{.containerd_toml = GENERATE_COPY(std::string{}, discarding)}};
  bench.registry.add({.name = "old", .content = {.layers = {base}}});
  bench.registry.add(
      {.name = "new", .content = {.layers = {base, {"top", megabyte}}, .multi_platform = true}});
  bench.run_halfway(1, "old");
  bench.stop(1, "old");
  bench.driver.release(1, true);
  const auto fetched_by = [&](int pull, const std::string& name) {
    const Progress progress = bench.attempt(pull, name).progress.value();
    bench.driver.release(pull, false);
    bench.driver.await("the leases to go", [&] { return bench.node.leases().empty(); });
    bench.node.collect_garbage();
    CHECK(progress.sized);
    return fetched_bytes(progress);
  };

  const Bytes base_bytes = bench.registry.image("old").payload_bytes;
  const Bytes left = base_bytes - bench.node.partial_bytes();
  // containerd 2 may still be writing what the stopped attempt had in its buffer.
  CHECK(fetched_by(2, "old") == Approx(left).margin(mebibyte));
  CHECK(fetched_by(3, "new") == bench.registry.image("new").payload_bytes - base_bytes);
  CHECK(fetched_by(4, "new") == 0);
}

TEST_CASE("a layer that a pull outside pulld holds shows as partial, idle and another's") {
  if (!have_node("a pull outside pulld")) return left_out();
  Bench bench;
  bench.registry.add({.name = "outside", .content = {.layers = {base}}});
  bench.registry.add({.name = "app", .content = {.layers = {base, {"top", megabyte}}}});
  bench.registry.close_gate("outside", 0.5);
  const Call outside = bench.node.runtime().pull(bench.request("outside"));
  wait_for("half of the layer", [&] { return bench.node.partial_bytes() == half; });

  bench.driver.start(1, bench.request("app"));
  const Progress progress = bench.driver.inspect_until(
      1, [](const Progress& now) { return now.sized && now.layers.at(0).idle > 1s; });
  const scheduler::LayerProgress& layer = progress.layers.at(0);
  CHECK(layer.partial);
  CHECK_FALSE(layer.ingesting);
  CHECK(layer.offset == half);
  CHECK(layer.inherited == half);

  bench.registry.open_gate("outside");
  CHECK(outside.wait().ok());
  CHECK(bench.driver.await_end(1).outcome == Outcome::success);
}

TEST_CASE("after a tag has moved, the next attempt shows the new image's layers") {
  if (!have_node("a tag that moves")) return left_out();
  Bench bench;
  bench.registry.add({.name = "app", .content = {.layers = {base}}});
  bench.run_halfway(1, "app");
  bench.stop(1, "app");
  bench.registry.add(sized_image("app", 26 * mebibyte));

  bench.registry.close_gate("app", 0.5);
  bench.driver.start(1, bench.request("app"));
  bench.driver.inspect_until(1, [](const Progress& now) {
    return now.layers.size() == 2 && fetched_bytes(now) == 2 * half;
  });
  bench.registry.open_gate("app");
  CHECK(fetched_bytes(bench.driver.await_end(1).progress.value()) ==
        bench.registry.image("app").payload_bytes);
}

}  // namespace
}  // namespace pulld::test

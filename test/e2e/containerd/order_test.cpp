// Which pull runs, and what a pause or a merge costs the registry.

#include <algorithm>

#include "e2e/containerd/rig.hpp"

namespace pulld::test {
namespace {

using Names = std::vector<std::string>;

constexpr Bytes link_rate = 10 * megabyte;

TEST_CASE("a small image pauses a large one, which resumes where it was") {
  if (!have_node("pause and resume")) return left_out();
  const std::string mode = GENERATE(serial, adaptive);
  CAPTURE(mode);
  Rig rig{mode};
  rig.registry.add(sized_image("large", 120 * megabyte));
  rig.registry.add(sized_image("small", 20 * megabyte));
  rig.registry.limit_link(link_rate);

  const Call large = rig.pull("large");
  rig.await_sent("large", 16 * megabyte);
  const Call small = rig.pull("small");
  rig.pulld.wait_for_log("pull paused");
  rig.node.collect_garbage();
  rig.check_pulled(small, "small");
  CHECK_FALSE(large.done());

  rig.registry.limit_link(0);
  rig.check_pulled(large, "large");
  rig.check_resumed("large");
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("waiting images finish shortest first, or as they came if pullOrder says so") {
  if (!have_node("the order of pulls")) return left_out();
  const auto [order, expected] =
      GENERATE(table<std::string, Names>({{"ShortestFirst", {"small", "medium", "large"}},
                                          {"Arrival", {"large", "medium", "small"}}}));
  CAPTURE(order);
  Rig rig{serial + "pullOrder: " + order};
  rig.registry.add(sized_image("large", 70 * megabyte));
  rig.registry.add(sized_image("medium", 35 * megabyte));
  rig.registry.add(sized_image("small", 2 * megabyte));
  rig.registry.limit_link(link_rate);

  REQUIRE(run(rig.pulld.ctl({"pause"})).status == 0);
  std::map<std::string, Call> calls;
  for (const char* name : {"large", "medium", "small"}) {
    calls.emplace(name, rig.pull(name));
    rig.await_callers(static_cast<int>(calls.size()));
  }
  REQUIRE(run(rig.pulld.ctl({"resume"})).status == 0);
  // By now the order is settled, and the rest need not be slow.
  rig.await_sent(order == "Arrival" ? "large" : "medium", 30 * megabyte);
  rig.registry.limit_link(0);

  for (const auto& [name, call] : calls) rig.check_pulled(call, name);
  Names finished = expected;
  std::ranges::sort(finished, {}, [&](const auto& name) { return calls.at(name).ended_at(); });
  INFO(rig.pulld.log());
  CHECK(finished == expected);
}

TEST_CASE("a registry that ignores Range is noticed, and pauses cost at most half the image") {
  if (!have_node("a registry that ignores Range")) return left_out();
  Rig rig{serial};
  rig.registry.add(sized_image("large", 80 * megabyte, Fault::ignores_range));
  rig.registry.limit_link(link_rate);

  // If every one of these paused the large image, it would never get past its first 8 MB.
  const Call large = rig.pull("large");
  for (int number = 1; number <= 8 && !large.done(); ++number) {
    const std::string small = "small" + std::to_string(number);
    rig.registry.add(sized_image(small, megabyte));
    rig.await_sent("large", 8 * megabyte * number);
    rig.check_pulled(rig.pull(small), small);
  }
  rig.check_pulled(large, "large");
  rig.pulld.wait_for_log("registry cannot resume downloads");
  INFO(rig.pulld.log());
  CHECK(rig.registry.traffic("large").layer_bytes <=
        rig.registry.image("large").payload_bytes * 3 / 2);
}

TEST_CASE("a registry that refuses Range fails no pull, whatever stopped its download") {
  if (!have_node("a registry that refuses Range")) return left_out();
  Rig rig{serial};
  const Call large = rig.pull_halfway("large");
  rig.registry.refuse("large", Step::range, {.status = 416});
  const bool by_another_caller = GENERATE(false, true);
  CAPTURE(by_another_caller);
  if (by_another_caller) {
    large.cancel();
    rig.await_callers(0);
  }

  const Call call = by_another_caller ? rig.pull("large") : large;
  rig.pulld.wait_for_log("cause=cannot_resume");
  rig.registry.limit_link(link_rate);
  rig.registry.open_gate("large");
  rig.check_pulled(call, "large");
  // The registry gets the blame once the attempt from zero has shown that it serves the layers.
  rig.pulld.wait_for_log("registry cannot resume downloads");
  CHECK(rig.pulld.metric("pulld_retries_total", R"(cause="cannot_resume")") >= 1);
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("many pods of one image cost one download, which outlives the first of them") {
  if (!have_node("merged pulls")) return left_out();
  Rig rig{unlimited};
  rig.registry.add(sized_image("app", 8 * megabyte));
  rig.registry.close_gate("app");
  const Call first = rig.pull("app", "first");
  wait_for("the download", [&] { return rig.registry.traffic("app").downloading > 0; });

  constexpr int replicas = 50;
  std::vector<Call> others;
  others.reserve(replicas);
  for (int i = 0; i < replicas; ++i) others.push_back(rig.pull("app", std::to_string(i)));
  rig.await_callers(replicas + 1);
  first.cancel();
  rig.await_callers(replicas);

  rig.registry.open_gate("app");
  for (const Call& call : others) rig.check_pulled(call, "app");
  // The tag may have moved before the others came, so it is resolved once more for them all.
  CHECK(rig.registry.traffic("app").resolves == 2);
  CHECK(rig.registry.traffic("app").layer_bytes == rig.registry.image("app").payload_bytes);
}

TEST_CASE("a caller without the password gets nothing from a pull that has it") {
  if (!have_node("pulls with different credentials")) return left_out();
  Rig rig{unlimited};
  ImageSpec spec = sized_image("private", 4 * megabyte);
  spec.login = "me:hunter2";
  const std::string image = rig.registry.add(spec);
  rig.registry.close_gate("private");
  CriClient& client = rig.pulld.client();

  const Call owner = client.pull({.image = image, .username = "me", .password = "hunter2"});
  wait_for("the download", [&] { return rig.registry.traffic("private").downloading > 0; });
  CHECK_FALSE(client.pull({.image = image, .username = "me", .password = "guess"}).wait().ok());
  CHECK_FALSE(client.pull({.image = image}).wait().ok());

  rig.registry.open_gate("private");
  rig.check_pulled(owner, "private");
  CHECK_FALSE(client.pull({.image = image}).wait().ok());
}

}  // namespace
}  // namespace pulld::test

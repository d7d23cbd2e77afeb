// What becomes of a half-done download when its caller, pulld or containerd gives out.

#include "e2e/containerd/rig.hpp"
#include "support/net.hpp"

namespace pulld::test {
namespace {

using Ids = std::set<std::string>;

void await_hang_up(const Rig& rig, const std::string& name) {
  wait_for("the download to stop", [&] { return rig.registry.traffic(name).downloading == 0; });
}

TEST_CASE("the last caller leaving stops the download, and the next one resumes it") {
  if (!have_node("an abandoned pull")) return left_out();
  Rig rig{serial};
  rig.pull_halfway("app").cancel();
  rig.await_callers(0);
  await_hang_up(rig, "app");
  CHECK(rig.pulld.metric("pulld_pulls_finished_total", R"(result="abandoned")") == 1);
  CHECK(eventually([&] { return rig.pulld.metric("pulld_idle_lease_bytes") >= 12 * mebibyte; }));
  rig.node.collect_garbage();

  rig.registry.open_gate("app");
  rig.check_pulled(rig.pull("app"), "app");
  rig.check_resumed("app");
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("an abandoned download that is too large for the disk's budget is freed") {
  if (!have_node("the disk that leases hold")) return left_out();
  Rig rig{serial, {.storage_bytes = 100 * megabyte}};
  rig.pull_halfway("app").cancel();
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
  CHECK(eventually([&] { return rig.node.partial_bytes() == 0; }));
}

TEST_CASE("a download goes on after containerd is restarted or killed, unseen by its caller") {
  if (!have_node("a restart of containerd")) return left_out();
  const int signal_number = GENERATE(SIGTERM, SIGKILL);
  CAPTURE(signal_number);
  Rig rig{serial};
  const Call call = rig.pull_halfway("app");

  rig.node.stop_containerd(signal_number);
  wait_for("pulld to notice", [&] { return rig.pulld.metric("pulld_runtime_reachable") == 0; });
  rig.registry.open_gate("app");
  rig.node.start_containerd();

  rig.check_pulled(call, "app");
  rig.check_resumed("app");
  CHECK(eventually([&] { return rig.node.leases().empty(); }));
}

TEST_CASE("a runtime that hangs shows as unreachable, and its pull goes on when it wakes") {
  if (!have_node("a containerd that hangs")) return left_out();
  Rig rig{serial};
  const Call call = rig.pull_halfway("app");
  const auto readiness = [&] { return http_get(rig.pulld.metrics_port(), "/readyz").status; };

  rig.node.signal_containerd(SIGSTOP);
  CHECK(eventually([&] { return rig.pulld.metric("pulld_runtime_reachable") == 0; }));
  CHECK(readiness() == 503);
  CHECK_THAT(run(rig.pulld.ctl({"status"})).out, contains("the runtime is unreachable"));

  rig.registry.open_gate("app");
  rig.node.signal_containerd(SIGCONT);
  rig.check_pulled(call, "app");
  rig.pulld.wait_for_log("the runtime answers again");
  CHECK(readiness() == 200);
}

TEST_CASE("SIGTERM answers the caller and keeps the partial download") {
  if (!have_node("stopping pulld")) return left_out();
  Rig rig{serial};
  const Call call = rig.pull_halfway("app");

  CHECK(rig.pulld.stop(SIGTERM) == 0);
  CHECK(call.wait().code == Code::unavailable);
  CHECK_THAT(call.wait().error, contains("shutting down"));
  await_hang_up(rig, "app");
  rig.node.collect_garbage();
  CHECK(rig.node.partial_bytes() >= 12 * mebibyte);

  rig.registry.open_gate("app");
  rig.pulld.start();
  rig.check_pulled(rig.pull("app"), "app");
  rig.check_resumed("app");
}

TEST_CASE("after kill -9 the next pull resumes, pulld's leases go, and other programs' stay") {
  if (!have_node("a crash of pulld")) return left_out();
  Rig rig{unlimited};
  const Ids foreign{"buildkit-cache", "pulld-by-name-only"};
  for (const std::string& id : foreign) rig.node.create_lease(id);
  // Nobody asks for this one again.
  rig.registry.add(sized_image("forgotten", megabyte, Fault::mute));
  rig.pull("forgotten");
  wait_for("the mute pull", [&] { return rig.registry.traffic("forgotten").held > 0; });
  const Call call = rig.pull_halfway("app");

  rig.pulld.stop(SIGKILL);
  CHECK(call.wait().code == Code::unavailable);
  await_hang_up(rig, "app");
  CHECK(rig.node.leases().size() == foreign.size() + 2);

  rig.pulld.start();
  wait_for("the adoption", [&] { return rig.pulld.metric("pulld_idle_lease_bytes") > 0; });
  rig.node.collect_garbage();
  rig.registry.open_gate("app");
  rig.check_pulled(rig.pull("app"), "app");
  rig.check_resumed("app");
  CHECK(eventually([&] { return rig.pulld.metric("pulld_leases") == 0; }));
  CHECK(rig.node.leases() == foreign);
}

}  // namespace
}  // namespace pulld::test

// What a pod's deletion, refusal and priority do to its pulls.

#include <fmt/core.h>

#include <algorithm>

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

bool stops(Rig& rig, const std::string& image) {
  return eventually(
      [&] { return !rig.is_being_pulled(image) && rig.registry.traffic(image).downloading == 0; });
}

void await_callers(Rig& rig, int count) {
  wait_for("waiting callers", [&] { return rig.pulld.metric("pulld_waiting_callers") == count; });
}

// The kubelet keeps a pod until its PullImage returns, which for this image takes many minutes.
TEST_CASE("a deleted pod goes although its images hang, and their pulls stop") {
  if (!have_cluster("deleting a pod")) return left_out();
  Rig rig;
  const std::string first = rig.add_image("first", 4 * megabyte);
  const std::string second = rig.add_image("second", 4 * megabyte, team_login);
  for (const std::string& image : {first, second}) rig.registry.set_fault(image, Fault::stall);
  PodSpec spec = rig.pod("doomed", first);
  spec.images.push_back(rig.registry.reference(second));
  const PodName doomed = rig.cluster.create_pod(spec);
  wait_for("the hang", [&] { return rig.registry.traffic(first).held > 0; });
  rig.await_event(doomed, "Pulling");

  rig.cluster.delete_pod(doomed);
  CHECK(eventually([&] { return !rig.cluster.has_pod(doomed); }));
  CHECK(stops(rig, first));
  CHECK(stops(rig, second));
}

TEST_CASE("a shared pull outlives one of its pods") {
  if (!have_cluster("deleting one of two pods")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 80 * megabyte, team_login);
  rig.registry.limit_rate(app, 2 * megabyte);
  const PodName first = rig.cluster.create_pod(rig.pod("first", app));
  rig.await_download(app);
  const PodName second = rig.cluster.create_pod(rig.pod("second", app));
  for (const PodName& pod : {first, second}) rig.await_event(pod, "Pulling");
  const int fetched = rig.layer_requests(app);

  rig.cluster.delete_pod(first);
  CHECK(eventually([&] { return !rig.cluster.has_pod(first); }));
  CHECK(rig.is_being_pulled(app));
  rig.registry.limit_rate(app, 0);
  CHECK(rig.starts(second));
  CHECK_THAT(rig.events_text(second), !contains("Failed"));
  CHECK(rig.layer_requests(app) == fetched);
}

TEST_CASE("a fetch stops when the kubelet turns its pod down") {
  if (!have_cluster("a pod that the kubelet turns down")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 4 * megabyte, team_login);
  rig.registry.set_fault(app, Fault::stall);
  PodSpec spec = rig.pod("misplaced", app);
  spec.node_selector = {{"accelerator", "gpu"}};

  // The kubelet would otherwise often decide before the fetch has begun.
  rig.node.signal_kubelet(SIGSTOP);
  const PodName misplaced = rig.cluster.create_pod(spec);
  const bool began = eventually([&] { return rig.registry.traffic(app).held > 0; });
  rig.node.signal_kubelet(SIGCONT);
  REQUIRE(began);

  wait_for("the refusal", [&] { return rig.cluster.phase_of(misplaced) == "Failed"; });
  CHECK(stops(rig, app));
}

TEST_CASE("a pod of a high PriorityClass gets its image before earlier pods with smaller ones") {
  if (!have_cluster("a PriorityClass")) return left_out();
  Rig rig{"serializeImagePulls: true"};
  rig.registry.limit_link(20 * megabyte);
  rig.cluster.create_priority_class("urgent", 1'000'000);
  constexpr int earlier_pods = 4;

  // The pause lets every pod arrive before any has a head start, however slow the machine is.
  REQUIRE(run(rig.pulld.ctl({"pause"})).status == 0);
  std::vector<std::string> images;
  for (int i = 0; i < earlier_pods; ++i) {
    const std::string name = fmt::format("batch-{}", i);
    images.push_back(rig.add_image(name, 16 * megabyte));
    rig.cluster.create_pod(rig.pod(name, images.back()));
  }
  await_callers(rig, earlier_pods);
  const std::string api = rig.add_image("api", 32 * megabyte);
  PodSpec spec = rig.pod("api", api);
  spec.priority_class = "urgent";
  rig.cluster.create_pod(spec);
  await_callers(rig, earlier_pods + 1);
  REQUIRE(run(rig.pulld.ctl({"resume"})).status == 0);

  rig.await_result(api);
  for (const std::string& image : images) rig.await_result(image);
  const std::vector<std::string> order = rig.pulled_images();
  const auto place = [&](const std::string& image) {
    return std::ranges::find(order, rig.registry.reference(image));
  };
  CAPTURE(order);
  // It gets most of the link and not all of it, so one other may come first.
  CHECK(std::ranges::count_if(
            images, [&](const std::string& image) { return place(image) < place(api); }) <= 1);
}

}  // namespace
}  // namespace pulld::test

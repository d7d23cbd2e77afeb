// What a pod's owner learns with kubectl.

#include <algorithm>

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

std::string described_events(Rig& rig, const PodName& pod) {
  const std::string text =
      rig.cluster.kubectl({"describe", "pod", "--namespace", pod.pod_namespace, pod.name});
  std::string events = text.substr(text.rfind("\nEvents:") + 1);
  // The README's example comes from this log.
  const Path log = rig.node.dir() / "kubectl-describe.log";
  write_file(log, events);
  keep_log(log);
  return events;
}

void check_holds_no_secret(const std::string& events) {
  CHECK_THAT(events, !contains(team_login.substr(team_login.find(':') + 1)));
  CHECK_THAT(events, !contains(base64(team_login)));
}

TEST_CASE("kubectl describe tells waiting from downloading, and names no other namespace") {
  if (!have_cluster("the events of a slow pull")) return left_out();
  Rig rig{"serializeImagePulls: true"};
  rig.registry.limit_link(3 * megabyte);
  const std::string ledger = rig.add_image("ledger", 90 * megabyte);
  const PodName busy = rig.cluster.create_pod({.name = "accounts",
                                               .pod_namespace = rig.elsewhere,
                                               .images = {rig.registry.reference(ledger)}});
  rig.await_download(ledger);
  const std::string search = rig.add_image("search", 150 * megabyte, team_login);
  const PodName waiting = rig.cluster.create_pod(rig.pod("search", search));

  const std::string progress = rig.await_event(busy, "PullProgress");
  CHECK_THAT(progress, contains("%") && contains("B/s"));
  rig.await_event(waiting, "PullWaiting");
  CHECK(eventually([&] { return rig.await_event(busy, "PullProgress") != progress; }));
  CHECK(std::ranges::count(rig.cluster.events_of(busy), "PullProgress", &PodEvent::reason) == 1);
  const std::string of_busy = described_events(rig, busy);
  CHECK_THAT(of_busy, contains("PullProgress") && !contains("PullStalled"));
  CHECK_THAT(of_busy, !contains(rig.home) && !contains("search"));

  rig.cluster.delete_pod(busy);
  rig.await_event(waiting, "PullProgress");
  const std::string of_waiting = described_events(rig, waiting);
  CHECK_THAT(of_waiting, contains("PullWaiting") && contains("PullProgress"));
  CHECK_THAT(of_waiting, !contains(rig.elsewhere) && !contains(busy.name) && !contains(ledger));
  check_holds_no_secret(of_waiting);
}

TEST_CASE(
    "kubectl describe tells a stalled pull from a retried one, and a quick one says nothing") {
  if (!have_cluster("the events of a troubled pull")) return left_out();
  Rig rig;
  const std::string small = rig.add_image("small", megabyte);
  const PodName quick = rig.cluster.create_pod(rig.pod("quick", small));
  REQUIRE(rig.starts(quick));

  const std::string hung = rig.add_image("hung", 8 * megabyte, team_login);
  rig.registry.set_fault(hung, Fault::stall);
  const PodName stuck = rig.cluster.create_pod(rig.pod("stuck", hung));
  const std::string flaky = rig.add_image("flaky", megabyte, team_login);
  rig.registry.set_fault(flaky, Fault::unavailable);
  const PodName retried = rig.cluster.create_pod(rig.pod("retried", flaky));

  CHECK_THAT(rig.await_event(retried, "PullRetrying"), contains("503"));
  rig.await_event(stuck, "PullStalled");
  CHECK_THAT(described_events(rig, stuck), contains("PullStalled"));
  for (const PodName& pod : {stuck, retried}) check_holds_no_secret(rig.events_text(pod));
  CHECK_THAT(rig.events_text(quick), !contains("PullWaiting") && !contains("PullProgress"));
}

}  // namespace
}  // namespace pulld::test

#include "engine/reports.hpp"

#include "support/catch.hpp"

namespace pulld::engine {
namespace {

using namespace std::chrono_literals;
using scheduler::PullState;
using scheduler::PullStatus;
using scheduler::WaitReason;
using Reason = Report::Reason;

PullStatus pull_of(const std::string& image, const std::string& pod_namespace,
                   const std::string& pod, Duration waited = 1min) {
  return {.pull = scheduler::PullId{1},
          .image = image,
          .state = PullState::downloading,
          .waiters = {
              {.pod_namespace = pod_namespace, .pod_name = pod, .pod_uid = pod, .waited = waited}}};
}

Report report_on(const PullStatus& pull, const telemetry::History& history = {}) {
  return compose_reports({&pull, 1}, history).at("web");
}

TEST_CASE("a report has the percentage, the speed and the time left") {
  PullStatus pull = pull_of("app:1", "shop", "web");
  pull.done = 50'000'000;
  pull.bytes_per_second = 10e6;
  CHECK(report_on(pull).message == "Pulling image \"app:1\": 50.0 MB, 10.0 MB/s");
  pull.total = 200'000'000;
  pull.time_left = 15s;
  CHECK(report_on(pull) ==
        Report{"shop", "web", Reason::progress,
               "Pulling image \"app:1\": 25% of 200 MB, 10.0 MB/s, about 15s left"});
}

TEST_CASE("a report tells a stall from a retry") {
  PullStatus pull = pull_of("app:1", "shop", "web");
  pull.total = 20'000'000;
  pull.done = 6'000'000;
  pull.state = PullState::stalled;
  pull.reason = WaitReason::no_bytes;
  pull.wait = 12s;
  CHECK(report_on(pull).reason == Reason::stalled);
  CHECK(report_on(pull).message ==
        "The pull of image \"app:1\" is stalled at 30% of 20.0 MB: no bytes for 12s");

  telemetry::History history;
  history.record({.pull = pull.pull, .what = scheduler::event::Started{.attempt = 2}}, {});
  history.add_error(pull.pull, 2, "503 Busy\nnext line");
  pull.state = PullState::backing_off;
  pull.reason = WaitReason::retry;
  CHECK(report_on(pull, history).reason == Reason::retrying);
  CHECK(report_on(pull, history).message ==
        "Attempt 2 to pull image \"app:1\" failed, retrying in 12s: 503 Busy\\nnext line");
}

TEST_CASE("a report names only the pulls of the pod's own namespace") {
  std::vector<PullStatus> pulls{
      pull_of("ledger:1", "bank", "teller"), pull_of("base:1", "bank", "clerk"),
      pull_of("later:1", "shop", "cart"), pull_of("app:1", "shop", "web")};
  pulls[1].waiters.push_back({.pod_namespace = "shop", .pod_name = "db"});
  pulls[2].prefetch = true;
  pulls[3].reason = WaitReason::pulls_ahead;
  CHECK(compose_reports(pulls, {}).at("web").message ==
        "The pull of image \"app:1\" waits: 2 pulls are ahead (\"base:1\" for pod db, 1 from "
        "outside this namespace)");
}

TEST_CASE("a short wait and a prefetch get no report") {
  std::vector<PullStatus> pulls{pull_of("a", "shop", "quick", report_after - 1ms),
                                pull_of("b", "shop", "slow", report_after),
                                pull_of("c", "shop", "later")};
  pulls[2].waiters[0].prefetch = true;
  const auto reports = compose_reports(pulls, {});
  CHECK(reports.size() == 1);
  CHECK(reports.contains("slow"));
}

}  // namespace
}  // namespace pulld::engine

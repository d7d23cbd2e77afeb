#include "telemetry/waits.hpp"

#include "pulld/base/limits.hpp"
#include "support/catch.hpp"
#include "telemetry/kept_figures.hpp"
#include "telemetry/kubelet_polls.hpp"

namespace pulld::telemetry {
namespace {

namespace event = scheduler::event;
using scheduler::CallerId;
using scheduler::PullId;
using scheduler::PullResult;
using Words = std::vector<std::string>;
using Seconds = std::vector<double>;
using namespace std::chrono_literals;

// Plays the engine's part, in simulated time. Caller N is the pod team/N.
struct Node {
  Node() { waits.set_shows_progress(true); }

  void emit(decltype(scheduler::Event::what) what, unsigned pull = 1, unsigned caller = 0) {
    waits.record(now, {.pull = PullId{pull}, .what = what, .caller = CallerId{caller}});
  }
  void begin(unsigned caller, bool from_cri = true) {
    waits.began(CallerId{caller},
                {.image = "app", .pod_namespace = "team", .pod_name = std::to_string(caller)},
                from_cri);
  }
  void call(unsigned caller, decltype(scheduler::Event::what) what = event::Merged{}) {
    begin(caller);
    emit(what, 1, caller);
  }
  void answer(unsigned caller, PullResult result = PullResult::success, unsigned pull = 1) {
    waits.answered(now, {PullId{pull}, CallerId{caller}, result}, false);
  }

  void count(const api::Figures& more, bool observe_only) {
    stored::Entry entry;
    entry.mutable_interval()->set_observe_only(observe_only);
    *entry.mutable_interval()->mutable_figures() = more;
    kept.add(entry);
  }
  [[nodiscard]] api::Figures figures() const { return kept.report({}).modes().at(0).figures(); }
  [[nodiscard]] Words pods(std::size_t record) const {
    Words words;
    for (const api::PodWait& wait : pulls.at(record).pods()) {
      words.push_back(wait.pod().name() + " " + wait.result());
    }
    return words;
  }

  Instant now;
  History history;
  KeptFigures kept;
  std::vector<api::FinishedPull> pulls;
  Waits waits{history,
              {[this](const api::FinishedPull& pull) { pulls.push_back(pull); },
               [this](const api::Figures& more, bool observe_only) { count(more, observe_only); }}};
};

Seconds parts(const api::WaitTimes& waited) {
  return {waited.queued(), waited.downloading(), waited.unpacking(), waited.retrying(),
          waited.downloading_or_unpacking()};
}

std::vector<Bytes> parts(const api::Measured& measured) {
  return {measured.count(), measured.bytes(), measured.unmeasured()};
}

TEST_CASE("each pod's wait is its own, and its parts add up") {
  Node node;
  node.call(1, event::Queued{});
  node.now += 2s;
  node.emit(event::Started{1});
  node.now += 3s;
  node.emit(event::Retrying{scheduler::RetryCause::transient, 4s});
  node.now += 1s;
  node.call(2);
  node.call(3);
  node.now += 8s;
  node.waits.withdrawn(node.now, CallerId{3});
  node.emit(event::Started{2});
  node.now += 10s;
  node.emit(event::Stalled{});
  node.emit(event::Paused{});
  node.now += 20s;
  CHECK(node.waits.longest_queued(node.now) == 27s);
  node.emit(event::Started{3});
  CHECK(node.waits.longest_queued(node.now) == 0s);
  node.emit(event::Sized{900, 700});
  node.now += 30s;
  node.emit(event::Unpacking{});
  node.now += 6s;
  node.answer(1);
  node.answer(2);
  node.emit(event::Finished{
      .result = PullResult::success, .attempts = 3, .downloaded = 750, .refetched = 50});

  CHECK(node.pods(0) == Words{"3 abandoned", "1 success", "2 success"});
  CHECK(parts(node.pulls[0].pods(0).waited()) == Seconds{5, 0, 0, 3, 0});
  CHECK(parts(node.pulls[0].pods(1).waited()) == Seconds{27, 43, 6, 4, 0});
  CHECK(parts(node.pulls[0].pods(2).waited()) == Seconds{25, 40, 6, 3, 0});
  const api::Figures figures = node.figures();
  CHECK(parts(figures.waited()) == Seconds{57, 83, 12, 10, 0});
  CHECK(figures.longest_wait_seconds() == 80);
  CHECK(figures.calls_served() == 2);
  CHECK(figures.calls_cancelled() == 1);
  CHECK(figures.stalls().survived() == 1);
  CHECK(figures.retries().survived() == 1);
  CHECK(parts(figures.merged()) == std::vector<Bytes>{1, 700, 0});
  CHECK(parts(figures.paused()) == std::vector<Bytes>{1, 50, 0});
  CHECK(node.waits.open_calls() == 0);
}

TEST_CASE(
    "a prefetch's time and bytes are nobody's, and a pod that joins it waits on in the next pull") {
  Node node;
  node.waits.began(CallerId{9}, {.pod_name = "1", .prefetch = true}, false);
  node.emit(event::Queued{}, 1, 9);
  node.emit(event::Started{1});
  node.now += 60s;
  node.call(1);
  node.now += 5s;
  node.answer(9);
  node.emit(event::Finished{.result = PullResult::success, .attempts = 1, .downloaded = 100});
  node.emit(event::Queued{.rechecks_tag = true}, 2, 1);
  node.now += 1s;
  node.answer(1, PullResult::success, 2);
  node.emit(event::Finished{.result = PullResult::success}, 2);

  CHECK(node.pods(0) == Words{"1 continued"});
  CHECK(node.pulls[0].pods(0).continued_in() == 2);
  CHECK(node.pods(1) == Words{"1 success"});
  CHECK(parts(node.figures().waited()) == Seconds{1, 5, 0, 0, 0});
  CHECK(node.figures().calls_served() == 1);
  CHECK(node.figures().merged().count() == 0);
}

TEST_CASE("what a runtime does not show is unknown, and not zero") {
  Node node;
  node.waits.set_shows_progress(false);
  node.call(1, event::Queued{});
  node.call(2);
  node.emit(event::Started{1});
  node.now += 7s;
  node.answer(1);
  node.answer(2);
  node.emit(event::Finished{.result = PullResult::success, .attempts = 1});
  CHECK(parts(node.figures().waited()) == Seconds{0, 0, 0, 0, 14});
  CHECK(parts(node.figures().merged()) == std::vector<Bytes>{1, 0, 1});
  CHECK(parts(node.figures().downloaded()) == std::vector<Bytes>{1, 0, 1});
}

TEST_CASE("only a cancel by pulld saves bytes, and only a success survives a retry") {
  const auto [result, saved] = GENERATE(table<PullResult, Bytes>({{PullResult::cancelled, 500},
                                                                  {PullResult::pod_gone, 500},
                                                                  {PullResult::abandoned, 0},
                                                                  {PullResult::timeout, 0}}));
  Node node;
  node.call(1, event::Queued{});
  node.emit(event::Retrying{});
  node.answer(1, result);
  node.emit(event::Finished{.result = result, .unfetched = 500});
  CHECK(node.figures().cancelled().bytes() == saved);
  CHECK(node.figures().retries().count() == 1);
  CHECK(node.figures().retries().survived() == 0);
}

TEST_CASE("pods that were turned away are listed, and pullctl's own pull is no pod's wait") {
  Node node;
  node.begin(1);
  node.waits.refused(node.now, CallerId{1}, PullId{7}, "rule forbids https://me:hunter2@r.test/a");
  node.begin(2);
  node.answer(2, PullResult::queue_full, 8);
  node.emit(event::Finished{.result = PullResult::queue_full}, 8);
  node.begin(3, false);
  node.emit(event::Queued{}, 1, 3);
  node.call(4);
  node.now += 2s;
  node.waits.refused(node.now, CallerId{4}, {}, "a new rule");
  node.now += 9s;
  node.answer(3);
  node.emit(event::Finished{.result = PullResult::success});

  CHECK(node.pulls.at(0).id() == 7);
  CHECK(node.pulls[0].reason() == "rule forbids https://[redacted]@r.test/a");
  CHECK(node.pods(0) == Words{"1 refused"});
  CHECK(node.pods(1) == Words{"2 queue_full"});
  CHECK(node.pods(2) == Words{"4 refused", "3 success"});
  CHECK(node.pulls[2].pods(0).reason() == "a new rule");
  CHECK(node.figures().calls_refused() == 2);
  CHECK(node.figures().calls_failed() == 1);
  CHECK(node.figures().calls_served() == 0);
  CHECK(node.figures().waited().queued() == 0);
}

TEST_CASE("a pod is failing until it gets that image, or has not asked for a long time") {
  Node node;
  const auto ask = [&node](unsigned pod, PullResult result) {
    node.begin(pod);
    node.answer(pod, result);
  };
  ask(1, PullResult::error);
  ask(2, PullResult::error);
  ask(3, PullResult::success);
  ask(4, PullResult::cancelled);
  CHECK(node.waits.failing_pods(node.now) == 2);
  ask(1, PullResult::success);
  CHECK(node.waits.failing_pods(node.now + 11min) == 1);
  CHECK(node.waits.failing_pods(node.now + 16min) == 0);
}

TEST_CASE("a call that is handed over leaves its time, and is no failure") {
  Node node;
  node.call(1, event::Queued{});
  node.emit(event::Started{1});
  node.now += 4s;
  node.waits.hand_over(node.now);
  node.answer(1, PullResult::shutdown);
  node.emit(event::Finished{.result = PullResult::shutdown});

  REQUIRE(node.pulls.size() == 1);
  CHECK(node.pulls[0].result() == "handed_over");
  CHECK(node.pods(0) == Words{"1 handed_over"});
  CHECK(node.figures().waited().downloading() == 4);
  CHECK(node.figures().calls_failed() + node.figures().calls_served() == 0);
}

TEST_CASE(
    "a pull that is handed over leaves all that was measured, and is counted by the next process") {
  Node node;
  node.call(1, event::Queued{});
  node.call(2);
  node.call(3);
  node.emit(event::Started{1});
  node.emit(event::Retrying{});
  node.emit(event::Started{2});
  node.emit(event::Paused{});
  node.emit(event::Started{3});
  node.emit(event::Downloaded{300});
  node.emit(event::Stalled{});
  node.waits.hand_over(node.now);
  node.emit(event::Finished{.result = PullResult::shutdown, .downloaded = 300, .refetched = 20});

  const api::Figures figures = node.figures();
  CHECK(parts(figures.downloaded()) == std::vector<Bytes>{0, 300, 0});
  CHECK(parts(figures.merged()) == std::vector<Bytes>{0, 600, 0});
  CHECK(parts(figures.paused()) == std::vector<Bytes>{1, 20, 0});
  CHECK(figures.retries().count() == 1);
  CHECK(figures.retries().survived() == 1);
  CHECK(figures.stalls().count() == 1);
  CHECK(figures.stalls().survived() == 0);
}

TEST_CASE("a call counts for the mode in which it began") {
  Node node;
  node.waits.set_observe_only(true);
  node.call(1, event::Queued{});
  node.now += 30s;
  node.waits.set_observe_only(false);
  node.call(2);
  node.now += 1s;
  node.answer(1);
  node.answer(2);

  const api::ReportResponse report = node.kept.report({});
  REQUIRE(report.modes_size() == 2);
  for (const api::ModeReport& mode : report.modes()) {
    CHECK(mode.figures().calls_served() == 1);
    CHECK(mode.figures().waited().queued() == (mode.observe_only() ? 31 : 1));
  }
}

TEST_CASE("calls of both modes that end in turns push no figures out") {
  constexpr int rounds = 5000;
  Node node;
  api::Figures call;
  call.set_calls_served(1);
  for (int round = 0; round < rounds; ++round) {
    node.count(call, true);
    node.count(call, false);
  }
  CHECK(node.figures().calls_served() == rounds);
}

TEST_CASE("one pull's list of pods is bounded, and counts the rest") {
  constexpr int callers = limits::waiting_callers;
  Node node;
  node.emit(event::Queued{});
  for (int caller = 1; caller <= callers; ++caller) {
    node.call(caller);
    node.now += 1s;
    node.answer(caller, PullResult::cancelled);
  }
  node.emit(event::Finished{});
  CHECK(node.pulls.at(0).pods_size() > static_cast<int>(limits::known_pods));
  CHECK(node.pulls[0].pods_left_out() > 0);
  CHECK(node.pulls[0].pods_size() + node.pulls[0].pods_left_out() == callers);
}

TEST_CASE("the kubelet is told from clients that come and go, or only stay connected") {
  KubeletPolls polls;
  Instant now;
  const auto look_around = [&](int connection) {
    polls.call_arrived(now, connection, Method::image_fs_info);
    polls.call_arrived(now, connection, Method::list_images);
  };
  look_around(4);
  for (int round = 0; round < 3; ++round) {
    now += 10s;
    polls.connection_opened(5);
    look_around(5);
    polls.call_arrived(now, 4, Method::image_status);
    polls.call_arrived(now, 6, Method::image_fs_info);
  }
  CHECK_FALSE(polls.seen_lately(now));

  look_around(7);
  now += 10s;
  polls.call_arrived(now, 7, Method::image_fs_info);
  CHECK(polls.seen_lately(now + 1min));
  CHECK_FALSE(polls.seen_lately(now + 3min));
}

TEST_CASE("a kubelet that only lists the images is seen at its second listing") {
  const Method listing = GENERATE(Method::list_images, Method::stream_images);
  KubeletPolls polls;
  const Instant start;
  polls.call_arrived(start, 4, listing);
  polls.call_arrived(start + 1s, 4, listing);
  CHECK_FALSE(polls.seen_lately(start + 1s));
  polls.call_arrived(start + 30s, 4, listing);
  CHECK(polls.seen_lately(start + 30s));
}

}  // namespace
}  // namespace pulld::telemetry

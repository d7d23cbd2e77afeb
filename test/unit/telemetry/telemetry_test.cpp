#include "pulld/telemetry/telemetry.hpp"

#include <set>
#include <sstream>
#include <thread>

#include "captured_log.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/telemetry/explain.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

namespace event = scheduler::event;
using scheduler::PullId;
using scheduler::PullResult;
using telemetry::Telemetry;
using namespace std::chrono_literals;

template <class What>
scheduler::Event happened(What what, std::size_t pull = 7, const std::string& host = "r.test") {
  return {PullId{pull}, host + "/private-app",       host, "team",
          "web-1",      scheduler::Priority::normal, what};
}

void play_troubled_pull(Telemetry& telemetry) {
  telemetry.record(happened(event::Queued{}));
  telemetry.record(happened(event::Merged{}));
  telemetry.record(happened(event::Started{1, 2s, 500ms}));
  telemetry.attempt_failed(PullId{7}, 2, "429 for hunter2 at https://cdn.test/b?sig=1",
                           {.password = "hunter2"});
  telemetry.record(happened(event::Retrying{scheduler::RetryCause::throttled, 1s}));
  telemetry.record(happened(event::Started{2, 1s, 0s}));
  telemetry.record(happened(event::Downloaded{300}));
  telemetry.record(happened(event::Stalled{3s}));
  telemetry.record(happened(event::GaveUpSlot{}));
  telemetry.record(happened(event::Paused{scheduler::PauseReason::reconnect}));
  telemetry.record(happened(event::Finished{.result = PullResult::success,
                                            .attempts = 2,
                                            .downloaded = 300,
                                            .queued = 3s,
                                            .retrying = 1s,
                                            .downloading = 20s,
                                            .unpacking = 4s}));
}

// The word after each occurrence of the prefix.
std::set<std::string> words_after(const std::string& text, const std::string& prefix) {
  std::set<std::string> words;
  for (auto at = text.find(prefix); at != std::string::npos; at = text.find(prefix, at + 1)) {
    const auto begin = at + prefix.size();
    words.insert(text.substr(begin, text.find_first_of(" `\"", begin) - begin));
  }
  return words;
}

void check_samples(const std::string& metrics, const std::vector<std::string>& samples) {
  for (const std::string& sample : samples) CHECK_THAT(metrics, contains("\n" + sample + "\n"));
}

TEST_CASE("a pull's events move its metrics, which name no image or pod") {
  const CapturedLog quiet;
  Telemetry telemetry;
  play_troubled_pull(telemetry);
  const std::string metrics = telemetry.render_metrics({});
  check_samples(metrics, {
                             R"(pulld_pulls_finished_total{registry="r.test",result="success"} 1)",
                             R"(pulld_pulls_finished_total{registry="r.test",result="shutdown"} 0)",
                             R"(pulld_attempts_total{registry="r.test"} 2)",
                             R"(pulld_retries_total{cause="throttled",registry="r.test"} 1)",
                             R"(pulld_downloaded_bytes_total{registry="r.test"} 300)",
                             R"(pulld_stalls_total{registry="r.test"} 1)",
                             R"(pulld_pauses_total{reason="reconnect"} 1)",
                             R"(pulld_queue_wait_seconds_sum{priority="normal"} 3)",
                             "pulld_download_duration_seconds_sum 20",
                             "pulld_unpack_duration_seconds_sum 4",
                             "pulld_merges_total 1",
                             "pulld_steps_aside_total 1",
                             "pulld_token_waits_total 1",
                             "pulld_token_wait_seconds_total 0.5",
                         });
  CHECK_THAT(metrics, !contains("private-app") && !contains("web-1") && !contains("team"));
}

TEST_CASE("the state of the daemon and the scheduler shows in gauges") {
  const CapturedLog quiet;
  Telemetry telemetry;
  check_samples(telemetry.render_metrics({}),
                {"pulld_config_last_reload_successful 1", "pulld_runtime_reachable 0"});

  telemetry.set_runtime({.reachable = true});
  telemetry.set_leases(2, 900);
  telemetry.reload_finished(false);
  telemetry.set_using_last_good_config(true);
  telemetry.connection_refused(telemetry::RefusedConnection::too_many);
  telemetry.policy_violated({.image = "x", .reason = "rule", .audit_only = true});
  const scheduler::Summary summary{.pulls = {5, 0, 0, 0, 0, 0, 1},
                                   .callers = 8,
                                   .longest_wait = 12s,
                                   .longest_silence = 40s,
                                   .admissions_paused_for = 1s};
  check_samples(
      telemetry.render_metrics(summary),
      {"pulld_runtime_reachable 1", "pulld_runtime_shows_progress 0", "pulld_leases 2",
       "pulld_idle_lease_bytes 900", "pulld_config_last_reload_successful 0",
       R"(pulld_config_reloads_total{result="failure"} 1)", "pulld_config_using_last_good 1",
       R"(pulld_connections_refused_total{reason="too_many"} 1)",
       R"(pulld_policy_violations_total{action="audited"} 1)", R"(pulld_pulls{state="queued"} 5)",
       R"(pulld_pulls{state="stalled"} 1)", "pulld_waiting_callers 8",
       "pulld_longest_wait_seconds 12", "pulld_longest_silence_seconds 40",
       "pulld_admissions_paused 1"});
}

TEST_CASE("registries past the cap share one label") {
  Telemetry telemetry;
  telemetry.record(happened(event::Downloaded{1}, 1, std::string(5000, 'a')));
  for (std::size_t host = 0; host < limits::registry_labels + 9; ++host) {
    telemetry.record(happened(event::Downloaded{1}, host, std::to_string(host) + ".test"));
  }
  const std::string metrics = telemetry.render_metrics({});
  CHECK(words_after(metrics, "registry=\"").size() == limits::registry_labels + 1);
  check_samples(metrics, {R"(pulld_downloaded_bytes_total{registry="other"} 10)"});
}

TEST_CASE("calls are counted from any thread, whatever their code") {
  Telemetry telemetry;
  const auto count = [&telemetry] {
    const auto method = telemetry::method_of("/runtime.v1.ImageService/ImageStatus");
    for (int call = 0; call < 1000; ++call) telemetry.call_finished(method, 14, 1ms);
  };
  std::thread other{count};
  count();
  other.join();
  telemetry.call_finished(telemetry::method_of("/runtime.v1.ImageService/New"), -5, 1ms);
  check_samples(telemetry.render_metrics({}),
                {R"(pulld_calls_total{code="Unavailable",method="ImageStatus"} 2000)",
                 R"(pulld_calls_total{code="Unknown",method="other"} 1)"});
}

TEST_CASE("docs/metrics.md lists exactly the metrics there are") {
  const std::string page = read_file(source_dir() / "docs/metrics.md");
  const auto begin = page.find("\n## Metrics");
  CHECK(words_after(page.substr(begin, page.find("\n### Results") - begin), "\n| `") ==
        words_after(Telemetry{}.render_metrics({}), "# TYPE "));
}

TEST_CASE("the log follows a pull by its id, without its secrets") {
  const CapturedLog captured;
  Telemetry telemetry;
  play_troubled_pull(telemetry);
  const std::string text = captured.text();
  std::vector<std::string> messages;
  std::istringstream lines{text};
  for (std::string line; std::getline(lines, line);) {
    messages.push_back(line.substr(25, line.find(" pull=7 ") - 25));
  }
  CHECK(messages == std::vector<std::string>{"info    pull queued", "info    caller joined",
                                             "info    pull started", "warning attempt failed",
                                             "info    pull will retry", "info    pull started",
                                             "warning pull stalled", "info    pull stepped aside",
                                             "info    pull paused", "info    pull finished"});
  CHECK_THAT(text, contains("pod=team/web-1") && !contains("hunter2") && !contains("sig=1"));
}

TEST_CASE("history keeps each attempt's redacted error") {
  const CapturedLog quiet;
  Telemetry telemetry;
  play_troubled_pull(telemetry);
  REQUIRE(telemetry.history().finished().size() == 1);
  const auto& record = telemetry.history().finished().front();
  CHECK(record.outcome.unpacking == 4s);
  REQUIRE(record.errors.size() == 1);
  CHECK(record.errors[0].attempt == 1);
  CHECK(record.errors[0].text == "429 for [redacted] at https://cdn.test/b?[redacted]");
}

TEST_CASE("history is bounded in pulls, errors and text") {
  telemetry::History history;
  for (int attempt = 1; attempt <= 50; ++attempt) {
    history.record(happened(event::Started{attempt}), {});
    history.add_error(PullId{7}, 2, std::string(100'000, 'e'));
  }
  CHECK(history.last_error(PullId{7})->attempt == 50);
  history.record(happened(event::Finished{}), {});
  const auto errors = history.finished().back().errors;
  REQUIRE(errors.size() == limits::history_errors_per_pull);
  CHECK(errors.back().attempt == 50);
  CHECK(errors.back().text.size() <= limits::shown_text_bytes);

  history.add_error(PullId{7}, 2, "after the end");
  CHECK(history.last_error(PullId{7}) == nullptr);

  for (std::size_t pull = 0; pull < limits::history_pulls; ++pull) {
    history.record(happened(event::Finished{}, 100 + pull), {});
  }
  CHECK(history.finished().size() == limits::history_pulls);
  CHECK(history.finished().front().pull == PullId{100});
}

TEST_CASE("a wait is explained in words") {
  using scheduler::WaitReason;
  using telemetry::explain;
  CHECK(explain({}).empty());
  CHECK(explain({.reason = WaitReason::pulls_ahead, .ahead = 1}) == "1 pull ahead");
  CHECK(explain({.reason = WaitReason::pulls_ahead, .ahead = 2}) == "2 pulls ahead");
  CHECK(explain({.reason = WaitReason::no_bytes, .wait = 40s}) == "no bytes for 40s");
  CHECK(explain({.reason = WaitReason::registry_cooldown, .wait = 8s}) ==
        "registry cooling down for 8.0s");
}

}  // namespace
}  // namespace pulld::test

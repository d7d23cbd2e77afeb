#include <nlohmann/json.hpp>

#include "ctl/failure.hpp"
#include "ctl/filters.hpp"
#include "ctl/json.hpp"
#include "ctl/report.hpp"
#include "ctl/views.hpp"
#include "ctl/warmth.hpp"
#include "support/catch.hpp"

namespace pulld::ctl {
namespace {

using nlohmann::json;
using test::contains;

const std::string hostile = "\x1b]0;title\a\r\n\xc2\x9b\xff";

api::ActivePull& add_pull(api::StatusResponse& status, const std::string& image,
                          const std::string& state, const std::string& explanation) {
  api::ActivePull& pull = *status.add_pulls();
  pull.set_id(status.pulls_size());
  pull.set_image(image);
  pull.set_state(state);
  pull.set_explanation(explanation);
  pull.set_priority("normal");
  pull.set_age_seconds(42);
  api::Pod& pod = *pull.add_pods();
  pod.set_pod_namespace("shop");
  pod.set_name("web-1");
  return pull;
}

api::StatusResponse busy_node() {
  api::StatusResponse status;
  status.mutable_daemon()->set_runtime_reachable(true);
  status.mutable_daemon()->set_shows_progress(true);
  auto& pull = add_pull(status, "registry.example.com/platform/web:v1.2", "downloading", "");
  pull.set_total_bytes(200'000'000);
  pull.set_done_bytes(87'000'000);
  pull.set_bytes_per_second(12'300'000);
  pull.set_seconds_left(9.25);
  pull.add_pods()->set_name("web-2");
  add_pull(status, "db:5", "stalled", "no bytes for 40s");
  return status;
}

api::HistoryResponse one_failure(const std::string& image, const std::string& error) {
  api::HistoryResponse history;
  api::FinishedPull& pull = *history.add_pulls();
  pull.set_id(9);
  pull.set_image(image);
  pull.set_result("error");
  pull.set_queued_seconds(2);
  pull.set_download_seconds(65);
  pull.set_unpack_seconds(0.25);
  pull.set_finished_unix_seconds(86'400);
  pull.add_errors()->set_attempt(1);
  pull.mutable_errors(0)->set_text(error);
  return history;
}

// A day of observing without progress data, and an hour of scheduling with.
api::ReportResponse both_modes() {
  api::ReportResponse report;
  report.mutable_covered()->set_since(0);
  report.mutable_covered()->set_until(86'400 + 3'600 + 90);
  report.add_modes()->set_observe_only(true);
  report.mutable_modes(0)->set_seconds(86'400);
  api::Figures& observed = *report.mutable_modes(0)->mutable_figures();
  observed.set_calls_served(3);
  observed.set_calls_failed(1);
  observed.set_calls_refused(6);
  observed.set_longest_wait_seconds(50);
  observed.mutable_waited()->set_queued(30);
  observed.mutable_waited()->set_downloading_or_unpacking(50);
  observed.mutable_downloaded()->set_count(4);
  observed.mutable_downloaded()->set_unmeasured(4);
  report.add_modes()->set_seconds(3'600);
  api::Measured& cancelled = *report.mutable_modes(1)->mutable_figures()->mutable_cancelled();
  cancelled.set_count(2);
  cancelled.set_bytes(5'000'000);
  cancelled.set_unmeasured(1);
  return report;
}

void add_pre_pull(api::WarmResponse& warmth, const std::string& image, const std::string& state,
                  const std::string& reason = "") {
  api::PrePull& entry = *warmth.add_pre_pulls();
  entry.set_image(image);
  entry.set_state(state);
  entry.set_reason(reason);
}

api::WarmResponse cold_node() {
  api::WarmResponse warmth;
  add_pre_pull(warmth, "r.test/base:21", "present");
  warmth.mutable_pre_pulls(0)->set_kept_private(true);
  add_pre_pull(warmth, "r.test/typo:1", "failed", "not found");
  warmth.mutable_pre_pulls()->rbegin()->set_cause("refused");
  api::Pin& pin = *warmth.add_pins();
  pin.set_pattern("r.test/os/*");
  pin.add_images("r.test/os/a:1");
  pin.add_images("r.test/os/b:2");
  warmth.add_pins()->set_pattern("r.test/unused");
  return warmth;
}

std::string joined(const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) text.append("\n").append(line);
  return text;
}

TEST_CASE("width counts terminal cells") {
  CHECK(display_width("abc") == 3);
  CHECK(display_width("é") == 1);
  CHECK(display_width("e\xcc\x81") == 1);
  CHECK(display_width("日本😀") == 6);
}

TEST_CASE("fit cuts the middle, and never through a character") {
  CHECK(fit("registry.test/app:v1", 20) == "registry.test/app:v1");
  CHECK(fit("registry.test/app:v1", 12) == "reg...app:v1");
  CHECK(fit("日本語のイメージ", 12) == "日...メージ");
  CHECK(fit("abcdef", 2) == "..");
  CHECK(fit("a\nb", std::nullopt) == "a\\x0ab");
}

TEST_CASE("columns line up after wide characters") {
  CHECK(render_table({{"A"}, {"B"}}, {{{{"日本"}, {"x"}}}, {{{"y"}, {""}}}}, {}) ==
        Lines{"A     B", "日本  x", "y"});
}

TEST_CASE("at 80 columns a pull takes two lines") {
  CHECK(joined(status_view(busy_node(), {80})) == R"(
ID  IMAGE                       STATE        PROGRESS           SPEED      LEFT
1   registr...latform/web:v1.2  downloading  [####------]  43%  12.3 MB/s  9.2s
    shop/web-1,+1, normal, 200 MB
2   db:5                        stalled      -                  -          -
    shop/web-1, normal: no bytes for 40s)");
}

TEST_CASE("a wide terminal and a pipe get one line a pull, with nothing cut") {
  const Lines wide = status_view(busy_node(), {200});
  REQUIRE(wide.size() == 3);
  CHECK_THAT(wide[1], contains("registry.example.com/platform/web:v1.2") &&
                          contains("[########------------]  43%  200 MB"));
  CHECK_THAT(wide[2], contains("42s    no bytes for 40s"));

  api::StatusResponse status = busy_node();
  status.mutable_pulls(0)->set_image(std::string(300, 'x'));
  CHECK_THAT(status_view(status, {}).at(1), contains(std::string(300, 'x')) && !contains("["));
}

TEST_CASE("progress stays between nothing and all") {
  const auto [done, total, shown] = GENERATE(table<std::int64_t, std::int64_t, std::string>({
      {0, 100, "[----------]   0%"},
      {9999, 10000, "[#########-]  99%"},
      {200, 100, "[##########] 100%"},
      {0, 0, "[##########] 100%"},
  }));
  api::StatusResponse status = busy_node();
  status.mutable_pulls(0)->set_done_bytes(done);
  status.mutable_pulls(0)->set_total_bytes(total);
  CHECK_THAT(status_view(status, {80}).at(1), contains(shown));
}

TEST_CASE("no text overflows a screen of any width, or steers it") {
  const std::string text =
      hostile + "日本語のとても長いイメージ " + std::string(150, 'x') + hostile;
  api::StatusResponse status = busy_node();
  status.mutable_daemon()->set_runtime_reachable(false);
  status.mutable_daemon()->set_runtime_socket(text);
  api::ActivePull& pull = add_pull(status, text, "queued", text);
  pull.mutable_pods(0)->set_name(text);
  pull.mutable_last_error()->set_text(text);
  status.mutable_daemon()->set_watch_problem(text);
  status.mutable_daemon()->set_config_problem(text);
  api::WarmResponse warmth = cold_node();
  add_pre_pull(warmth, text, text, text);
  warmth.mutable_pins(0)->set_pattern(text);
  warmth.mutable_pins(0)->add_images(text);

  for (std::size_t columns = 1; columns <= 220; ++columns) {
    CAPTURE(columns);
    std::size_t widest = 0;
    std::string all;
    for (const Lines& view :
         {status_view(status, {columns}), history_view(one_failure(text, text), 0, {columns}),
          warmth_view(warmth, {columns}), report_view(both_modes(), {columns})}) {
      for (const std::string& line : view) {
        widest = std::max(widest, display_width(line));
        all += line;
      }
    }
    CHECK(widest <= columns);
    CHECK(all.find_first_of("\x1b\a\r\n\xff") == std::string::npos);
    CHECK(all.find("\xc2\x9b") == std::string::npos);
  }
}

TEST_CASE("colour marks the state") {
  CHECK_THAT(joined(status_view(busy_node(), {80, true})),
             contains("\x1b[31mstalled\x1b[0m      -"));
}

TEST_CASE("status says what holds the whole node back") {
  api::StatusResponse status;
  status.mutable_daemon()->set_runtime_socket("/run/x.sock");
  status.mutable_daemon()->set_paused_seconds(90);
  CHECK(status_view(status, {80}) ==
        Lines{"The runtime is unreachable at /run/x.sock",
              "Admissions are paused for 1m30s; `pullctl resume` ends that.",
              "No pulls are running or waiting."});
}

TEST_CASE("history shows the three times apart, and errors whole") {
  const auto history = one_failure(
      "app:v1", "failed to resolve reference: unexpected status from HEAD request: 403 Forbidden");
  CHECK(joined(history_view(history, 86'400 + 75, {80})) == R"(
ID  IMAGE   RESULT  QUEUED  DOWNLOAD  UNPACK  FETCHED  AGO
9   app:v1  error   2.0s    1m05s     250ms   0 B      1m15s
    attempt 1: failed to resolve reference: unexpected status from HEAD request:
    403 Forbidden)");
}

TEST_CASE("a pipe gets every waiting pod, and one long list pads no other line") {
  api::StatusResponse status = busy_node();
  CHECK_THAT(status_view(status, {}).at(1), contains(" shop/web-1,web-2 "));
  for (int pod = 0; pod < 1000; ++pod) status.mutable_pulls(0)->add_pods()->set_name("another");
  status.mutable_pulls(0)->add_pods()->set_name("last");
  CHECK_THAT(status_view(status, {}).at(1), contains(",another,last  normal"));
  CHECK(status_view(status, {}).at(2).size() < 400);
}

TEST_CASE("history names the pods that its row does not") {
  api::HistoryResponse history = one_failure("app:v1", "gone");
  api::FinishedPull& pull = *history.mutable_pulls(0);
  pull.mutable_pod()->set_name("web");
  api::PodWait& first = *pull.add_pods();
  *first.mutable_pod() = pull.pod();
  first.set_result("error");
  first.mutable_waited()->set_queued(2);
  first.mutable_waited()->set_downloading(3);
  CHECK(history_view(history, 0, {}).back() == "    attempt 1: gone");
  CHECK(history_view(history, 0, {80}).back() == "    web: error after 5.0s");
  pull.add_pods()->mutable_pod()->set_name("late");
  pull.mutable_pods(1)->set_continued_in(10);
  CHECK_THAT(joined(history_view(history, 0, {})),
             contains("web: error after 5.0s\n    late: went on to pull 10 after 0ms"));
}

TEST_CASE("a wide history ends each row with the pods' longest wait and the time") {
  api::HistoryResponse history = one_failure("app:v1", "gone");
  CHECK_THAT(history_view(history, 0, {}).at(1), contains("<none>  -  "));
  api::FinishedPull& pull = *history.mutable_pulls(0);
  pull.add_pods()->mutable_waited()->set_retrying(7);
  pull.mutable_pods(0)->mutable_waited()->set_downloading(1);
  pull.add_pods()->mutable_waited()->set_queued(2);
  for (const Screen& screen : {Screen{160}, Screen{}}) {
    const Lines lines = history_view(history, 0, screen);
    CHECK_THAT(lines.at(0), contains("AGO  ATTEMPTS  PRIORITY  POD     WAITED  ENDED"));
    CHECK_THAT(lines.at(1), contains("<none>  8.0s  "));
  }
  const std::string row = history_view(history, 0, {}).at(1);
  const std::string ended = row.substr(row.rfind(' ') + 1);
  CHECK(parse_period(ended, std::nullopt, absl::UnixEpoch(), absl::UTCTimeZone()).since() ==
        86'400);
}

TEST_CASE("no figure of the report contradicts its label") {
  api::ReportResponse report = both_modes();
  api::Figures& figures = *report.mutable_modes(0)->mutable_figures();
  figures.set_longest_wait_seconds(12);
  figures.mutable_merged()->set_count(3);
  figures.mutable_merged()->set_unmeasured(1);
  report.mutable_modes(1)->mutable_figures()->mutable_downloaded()->Clear();
  report.mutable_modes(1)->mutable_figures()->mutable_downloaded()->set_bytes(777'000'000);
  CHECK_THAT(joined(report_view(report, {})),
             contains(">= 12s") && contains("at most   unknown (3 calls)") && contains("777 MB\n"));
  CHECK(json::parse(to_json(report))["modes"][0].at("longestWaitSeconds").is_null());
}

TEST_CASE("the report sets the modes side by side, and says what it does not know") {
  const Lines lines = report_view(both_modes(), {80});
  CHECK(joined({lines.begin() + 2, lines.end()}) == R"(
MODE                        observe            schedule
Measured for                24h00m             1h00m
Calls served                3                  0
Calls failed                1                  0
Calls cancelled             0                  0
Calls refused               6                  0
Pods waited                 1m20s              0ms
  queued                    30s                0ms
  downloading               unknown            0ms
  unpacking                 unknown            0ms
  downloading or unpacking  50s                0ms
  retrying                  0ms                0ms
Mean wait                   20s                -
Longest wait                50s                -
Stalls survived             unknown            0 of 0
Retries survived            0 of 0             0 of 0
Downloaded                  unknown (4 pulls)  0 B
Saved by merging, at most   0 B                0 B
Saved by cancelling         0 B                >= 5.0 MB (2 pulls)
Lost by pausing, at least   0 B                0 B

For 1m30s of this time pulld has no record of running.

The runtime showed no progress for some pulls, so their bytes, stalls and time
of unpacking are unknown.)");

  const json report = json::parse(to_json(both_modes()));
  CHECK(report.at("until").get<std::string>() == "1970-01-02T01:01:30Z");
  CHECK(report["modes"][0].at("waitedSeconds").dump() ==
        R"({"downloading":null,"downloadingOrUnpacking":50.0,"queued":30.0,"retrying":0.0,)"
        R"("total":80.0,"unpacking":null})");
  CHECK(report["modes"][0].at("stalls").is_null());
  CHECK(report["modes"][0].at("downloaded").at("bytes").is_null());
  CHECK(report["modes"][1].at("savedByCancelling").dump() ==
        R"({"bytes":5000000,"count":2,"unmeasured":1})");
}

TEST_CASE("--since takes a duration or a time, as people type them") {
  const absl::TimeZone zone = absl::FixedTimeZone(2 * 3600);
  const absl::Time now = absl::FromCivil(absl::CivilHour{2026, 12, 31, 9}, zone);
  const auto hours_ago = [&](const std::string& text) {
    const double since = parse_period(text, std::nullopt, now, zone).since();
    return (static_cast<double>(absl::ToUnixSeconds(now)) - since) / 3600;
  };
  const std::vector<std::pair<std::string, double>> good{{"90m", 1.5},
                                                         {"-2h", 2},
                                                         {"7d", 168},
                                                         {"1d12h", 36},
                                                         {"08:30", 0.5},
                                                         {"22:00", 11},
                                                         {"22:00:00Z", 9},
                                                         {"today", 9},
                                                         {"yesterday", 33},
                                                         {"2026-12-30", 33},
                                                         {"2026-12-30 22:00", 11},
                                                         {"2026-12-30T22:00:00Z", 9},
                                                         {"2026-12-30T22:00:00.000-01:00", 8},
                                                         {"2026-12-30 22:00:00 +02:00", 11}};
  for (const auto& [text, hours] : good) {
    CAPTURE(text);
    CHECK(hours_ago(text) == hours);
  }
  for (const char* bad : {"", "12", "d", "25:00", "2026-02-30", "infinite-past", "last night"}) {
    CAPTURE(bad);
    CHECK_THROWS_AS(hours_ago(bad), Failure);
  }
}

TEST_CASE("a pull that is fetched ahead is marked on every screen, and in JSON") {
  api::StatusResponse status = busy_node();
  status.mutable_pulls(1)->set_ahead(true);
  api::HistoryResponse history = one_failure("app:v1", "gone");
  CHECK_THAT(joined(history_view(history, 0, {})), !contains("ahead"));
  history.mutable_pulls(0)->set_ahead(true);
  for (const Screen& screen : {Screen{80}, Screen{200}, Screen{}}) {
    const Lines lines = status_view(status, screen);
    CHECK_THAT(lines.back(), contains("fetched ahead: no bytes for 40s"));
    CHECK_THAT(joined({lines.begin(), lines.end() - 1}), !contains("ahead"));
    CHECK(history_view(history, 0, screen).at(2) == "    fetched ahead");
  }
  const json pulls = json::parse(to_json(status, JsonLayout::one_line)).at("pulls");
  CHECK_FALSE(pulls[0].at("ahead").get<bool>());
  CHECK(pulls[1].at("ahead").get<bool>());
  CHECK(json::parse(to_json(history))["pulls"][0].at("ahead").get<bool>());
}

TEST_CASE("status tells how pulld-watch and private pulls stand") {
  api::StatusResponse status = busy_node();
  const auto report = [&] { return json::parse(to_json(status, JsonLayout::one_line)); };
  CHECK(report().at("watch").dump() == R"({"connected":false,"problem":null})");

  api::Daemon& daemon = *status.mutable_daemon();
  daemon.set_watch_connected(true);
  daemon.set_watch_problem("401 Unauthorized");
  daemon.set_kubelet_connected(true);
  daemon.set_can_keep_private(true);
  daemon.set_private_pulls(2);
  CHECK(report().at("watch").dump() == R"({"connected":true,"problem":"401 Unauthorized"})");
  CHECK(report().at("kubeletConnected").get<bool>());
  CHECK(report().at("runtime").at("canKeepPrivate").get<bool>());
  CHECK(report().at("privatePulls").get<int>() == 2);
  CHECK(status_view(status, {80}).at(0) == "pulld-watch sees no pods: 401 Unauthorized");
}

TEST_CASE("warm shows each pre-pull with its reason, and what each pattern pins") {
  CHECK(joined(warmth_view(cold_node(), {80})) == R"(
The node is not warm: 1 of 2 pre-pulls present.

STATE    IMAGE           PRIVATE
present  r.test/base:21  yes
failed   r.test/typo:1   no
         not found

PATTERN        PINS
r.test/os/*    r.test/os/a:1
r.test/os/*    r.test/os/b:2
r.test/unused  <none>)");
  CHECK(
      json::parse(to_json(cold_node())).dump() ==
      R"({"pins":[{"images":["r.test/os/a:1","r.test/os/b:2"],"pattern":"r.test/os/*"},)"
      R"({"images":[],"pattern":"r.test/unused"}],"prePulls":[)"
      R"({"cause":null,"image":"r.test/base:21","keptPrivate":true,"reason":null,"state":"present"},)"
      R"({"cause":"refused","image":"r.test/typo:1","keptPrivate":false,"reason":"not found",)"
      R"("state":"failed"}],)"
      R"("warm":false})");
}

TEST_CASE("a node is warm only if every pre-pull is present") {
  api::WarmResponse warmth;
  CHECK(is_warm(warmth));
  add_pre_pull(warmth, "a", "present");
  CHECK(is_warm(warmth));
  add_pre_pull(warmth, "b", GENERATE("coming", "retrying", "failed", "a later state"));
  CHECK_FALSE(is_warm(warmth));
}

TEST_CASE("JSON has numbers as numbers, and null for what is unknown") {
  const json pulls = json::parse(to_json(busy_node(), JsonLayout::indented)).at("pulls");
  CHECK(pulls[0]["doneBytes"].get<int>() == 87'000'000);
  CHECK(pulls[0]["secondsLeft"].get<double>() == 9.25);
  CHECK(pulls[0]["pods"].size() == 2);
  CHECK(pulls[1].at("totalBytes").is_null());
  CHECK(json::parse(to_json(api::HistoryResponse{})).dump() == R"({"pulls":[]})");

  const std::string history = to_json(one_failure(hostile, hostile));
  CHECK_THAT(history, contains("1970-01-02T00:00:00Z") && !contains("\x1b") && !contains("\x9b"));
}

TEST_CASE("settings keep their types in JSON") {
  api::ConfigResponse config;
  for (const char* line : {"a: true", "b: 0.5", "c: 5m", "d: [\"7\"]", "e: {f: null}"}) {
    config.add_yaml_lines(line);
  }
  CHECK(json::parse(to_json(config)).dump() ==
        R"({"a":true,"b":0.5,"c":"5m","d":["7"],"e":{"f":null}})");
}

}  // namespace
}  // namespace pulld::ctl

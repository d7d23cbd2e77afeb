#include "telemetry/history_store.hpp"

#include <absl/strings/escaping.h>

#include "captured_log.hpp"
#include "pulld/base/limits.hpp"
#include "support/catch.hpp"

namespace pulld::telemetry {
namespace {

namespace fs = std::filesystem;
using test::contains;
using test::eventually;
using Words = std::vector<std::string>;

constexpr double hour = 3600;
constexpr double evening = 1'800'000'000;

api::FinishedPull pull_of(const std::string& image, const std::string& pod_namespace = "team",
                          const std::string& pod = "web", std::size_t error_bytes = 0) {
  api::FinishedPull pull;
  pull.set_image(image);
  pull.mutable_pod()->set_pod_namespace(pod_namespace);
  pull.mutable_pod()->set_name(pod);
  if (error_bytes > 0) pull.add_errors()->set_text(std::string(error_bytes, 'e'));
  return pull;
}

api::Figures one_call() {
  api::Figures figures;
  figures.set_calls_served(1);
  return figures;
}

api::Period since(double time) {
  api::Period period;
  period.set_since(time);
  return period;
}

Words images(const HistoryStore& store, const api::HistoryRequest& request = {}) {
  REQUIRE(eventually([&] { return !store.state().loading(); }));
  const api::HistoryResponse response = store.find(request);
  Words names;
  for (const api::FinishedPull& pull : response.pulls()) names.push_back(pull.image());
  return names;
}

Words images_like(const HistoryStore& store, const std::string& image) {
  api::HistoryRequest request;
  request.set_image(image);
  return images(store, request);
}

// A state directory, and the processes that use it one after the other.
struct Disk {
  void run(const Words& pulled) const {
    HistoryStore store{dir.path(), evening};
    for (const std::string& image : pulled) {
      api::FinishedPull pull = pull_of(image);
      pull.set_id(store.last_pull_id() + 1);
      store.add(evening, pull);
    }
    REQUIRE(eventually([&] { return !store.state().loading(); }));
    // One call waits for only a second, which a busy machine may exceed.
    REQUIRE(eventually([&] {
      return pulled.empty() || test::read_file(file).find(pulled.back()) != std::string::npos;
    }));
    store.stop_saving(evening);
  }
  [[nodiscard]] Words read() const { return images(HistoryStore{dir.path(), evening}); }

  test::CapturedLog log;
  test::TempDir dir;
  fs::path file = dir / "history/v1";
};

TEST_CASE("an image is found in any spelling, and a pod among all that waited") {
  const std::string digest = "@sha256:" + std::string(64, 'a');
  HistoryStore store{std::nullopt, evening};
  for (const std::string& image :
       Words{"nginx", "index.docker.io/library/nginx:1.27", "nginx:1.27" + digest, "r.test/nginx",
             "[redacted]@r/BAD"}) {
    store.add(evening, pull_of(image));
  }
  CHECK(images_like(store, "docker.io/library/nginx:latest") == Words{"nginx"});
  CHECK(images_like(store, "nginx:1.27").size() == 2);
  CHECK(images_like(store, "library/nginx" + digest) == Words{"nginx:1.27" + digest});
  CHECK(images_like(store, "docker.io/nginx").size() == 3);
  CHECK(images_like(store, "nginx").size() == 4);
  CHECK(images_like(store, "nginx:latest") == Words{"nginx", "r.test/nginx"});
  CHECK(images_like(store, "R.test:443/nginx") == Words{"r.test/nginx"});
  CHECK(images_like(store, "me:hunter2@r/BAD") == Words{"[redacted]@r/BAD"});
  CHECK(images_like(store, "ngin").empty());

  api::FinishedPull shared = pull_of("shared", "team", "web-1");
  *shared.add_pods()->mutable_pod() = pull_of("", "ml", "web").pod();
  store.add(evening + hour, shared);
  api::HistoryRequest request;
  request.mutable_pod()->set_name("web");
  CHECK(images(store, request).size() == 6);
  request.set_last(2);
  CHECK(images(store, request) == Words{"[redacted]@r/BAD", "shared"});
  request.mutable_pod()->set_pod_namespace("ml");
  CHECK(images(store, request) == Words{"shared"});
  request.mutable_period()->set_until(evening + 1);
  CHECK(images(store, request).empty());
  request.Clear();
  *request.mutable_period() = since(evening + 1);
  CHECK(images(store, request) == Words{"shared"});
}

TEST_CASE("a flood pushes out its own pulls, and the report loses nothing") {
  enum Flood { one_pod, one_image, one_namespace };
  const Flood flood = GENERATE(one_pod, one_image, one_namespace);
  HistoryStore store{std::nullopt, evening - 100 * hour};
  store.add(evening - 99 * hour, pull_of("last-week", "other"));
  store.add(evening, pull_of("neighbour", flood == one_namespace ? "other" : "team", "quiet"));
  constexpr int count = 3 * limits::history_bytes / 4000;
  for (int i = 0; i < count; ++i) {
    const std::string number = std::to_string(i);
    store.add(evening + i, pull_of(flood == one_image ? "app" : "app" + number, "team",
                                   flood == one_pod ? "web" : "web" + number, 4000));
    store.add(evening + i, one_call(), false);
  }
  CHECK(images(store).front() == "neighbour");
  const api::HistoryResponse kept = store.find({});
  CHECK(kept.ByteSizeLong() <= limits::history_bytes);
  CHECK(kept.pulls().rbegin()->finished_unix_seconds() == static_cast<int>(evening) + count - 1);
  CHECK(kept.dropped_until_unix_seconds() == kept.pulls(1).finished_unix_seconds() - 1);
  CHECK(store.report(evening + count, {}).modes().at(0).figures().calls_served() == count);
}

TEST_CASE("a night with a pull every five seconds is kept whole") {
  HistoryStore store{std::nullopt, evening};
  constexpr int count = 14 * 3600 / 5;
  api::FinishedPull pull =
      pull_of("123456789012.dkr.ecr.eu-west-1.amazonaws.com/shop/web:v1.22.333", "shop-production",
              "checkout-7d4b9c6f5d-x2k8p");
  pull.set_result("success");
  pull.set_priority("normal");
  pull.set_queued_seconds(1);
  pull.set_download_seconds(1);
  pull.set_unpack_seconds(1);
  api::PodWait& wait = *pull.add_pods();
  *wait.mutable_pod() = pull.pod();
  wait.set_result("success");
  wait.mutable_waited()->set_queued(1);
  wait.mutable_waited()->set_downloading(1);
  wait.mutable_waited()->set_unpacking(1);
  for (int i = 0; i < count; ++i) store.add(evening + 5 * i, pull);
  CHECK(images(store).size() == count);
}

TEST_CASE("the report says which time it covers, and in which mode") {
  HistoryStore store{std::nullopt, evening};
  store.set_observe_only(evening, true);
  store.add(evening + 10, one_call(), true);
  store.set_observe_only(evening + 100, false);
  store.add(evening + 110, one_call(), false);
  store.add(evening + 120, one_call(), false);

  api::ReportResponse report = store.report(evening + 130, since(0));
  CHECK(report.covered().since() == evening);
  CHECK(report.covered().until() == evening + 130);
  REQUIRE(report.modes_size() == 2);
  CHECK(report.modes(0).observe_only());
  CHECK(report.modes(0).seconds() == 100);
  CHECK(report.modes(0).figures().calls_served() == 1);
  CHECK(report.modes(1).figures().calls_served() == 2);

  report = store.report(evening + 130, since(evening + 115));
  REQUIRE(report.modes_size() == 1);
  CHECK(report.modes(0).seconds() == 15);
  CHECK(report.modes(0).figures().calls_served() == 1);
  CHECK_FALSE(store.report(evening + 130, since(evening + 200)).has_covered());
}

TEST_CASE("on a node that never rests, the figures are those of the time that the report names") {
  HistoryStore store{std::nullopt, evening};
  constexpr double step = 30;
  constexpr double end = evening + 50 * 24 * hour;
  for (int i = 0; evening + i * step <= end; ++i) store.add(evening + i * step, one_call(), false);
  for (const double asked : {0.0, end - 100.5 * hour, end - 100}) {
    const api::ReportResponse report = store.report(end, since(asked));
    const double covered = end - report.covered().since();
    CHECK(report.modes().at(0).figures().calls_served() == static_cast<int>(covered / step) + 1);
    CHECK(covered >= std::min(end - asked, 30 * 24 * hour));
    CHECK(covered < std::min(end - asked + hour, 49 * 24 * hour));
  }
}

TEST_CASE("a pulld that keeps restarting does not push the time before out of the report") {
  KeptFigures figures;
  stored::Entry entry;
  for (std::size_t start = 0; start < 3 * limits::report_runs; ++start) {
    entry.mutable_run()->set_from(evening + static_cast<double>(2 * start));
    entry.mutable_run()->set_to(entry.run().from() + 1);
    figures.add(entry);
  }
  CHECK(figures.report({}).covered().since() == evening);
  std::size_t saved = 0;
  figures.save([&saved](const stored::Entry& kept) { saved += kept.has_run() ? 1 : 0; });
  CHECK(saved == limits::report_runs);
}

TEST_CASE("version 1 of the file can be read") {
  const Disk disk;
  test::write_file(disk.file, absl::HexStringToBytes(
                                  "f55048314a000000e407b2b70a16082a12036170702a0773756363657373"
                                  "38bca4a7da061218090000008f74d2da41110000008f74d2da4118012202"
                                  "08011a14090000008074d2da41110000008f74d2da411801202a"));
  HistoryStore store{disk.dir.path(), evening + hour};
  CHECK(store.last_pull_id() == 42);
  CHECK(images(store) == Words{"app"});
  const api::ModeReport mode = store.report(evening + hour, {}).modes().at(0);
  CHECK(mode.observe_only());
  CHECK(mode.seconds() == 60);
  CHECK(mode.figures().calls_served() == 1);
}

TEST_CASE("damage costs only the entries that it hits, and no id is used twice") {
  const Disk disk;
  disk.run({"first", "second", "third"});
  CHECK(fs::status(disk.file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  std::string bytes = test::read_file(disk.file);
  Words left{"first", "second", "third", "fourth"};
  enum Damage { flipped_bit, torn_end, zeroes_after_power_cut, far_too_large };
  switch (GENERATE(flipped_bit, torn_end, zeroes_after_power_cut, far_too_large)) {
    case flipped_bit:
      bytes.at(bytes.find("second")) ^= 1;
      std::erase(left, "second");
      break;
    case torn_end:
      bytes += bytes.substr(0, 20);
      break;
    case zeroes_after_power_cut:
      bytes.append(100'000, '\0');
      break;
    case far_too_large:
      bytes.insert(0, limits::history_file_bytes, 'x');
      left = {"fourth"};
  }
  test::write_file(disk.file, bytes);
  disk.run({"fourth"});
  CHECK(disk.read() == left);
  CHECK(HistoryStore{disk.dir.path(), evening}.last_pull_id() == 4);
  CHECK(read_frames(test::read_file(disk.file), [](const stored::Entry&) {}) == 0);
}

TEST_CASE("the file stays within its bound, and holds what the memory does") {
  const Disk disk;
  test::write_file(disk.dir / "history/.pulld-crash", "left over");
  HistoryStore store{disk.dir.path(), evening};
  for (std::size_t i = 0; i < 2 * limits::history_file_bytes / 50'000; ++i) {
    const std::string image = "app-" + std::to_string(i) + "-";
    store.add(evening, pull_of(image, "team", "web", 50'000));
    store.add(evening, one_call(), false);
    if (i % 10 != 0) continue;
    REQUIRE(eventually([&] { return test::read_file(disk.file).rfind(image) != image.npos; }));
    REQUIRE(fs::file_size(disk.file) <= limits::history_file_bytes);
  }
  const auto calls = [](HistoryStore& of) {
    return of.report(evening, {}).modes().at(0).figures().calls_served();
  };
  store.add(evening, pull_of("the-last"));
  REQUIRE(eventually([&] { return contains("the-last").match(test::read_file(disk.file)); }));
  store.stop_saving(evening);
  HistoryStore next{disk.dir.path(), evening};
  CHECK(images(next) == images(store));
  CHECK(calls(next) == calls(store));
  CHECK(std::distance(fs::directory_iterator{disk.dir / "history"}, {}) == 1);
}

TEST_CASE("while the disk takes nothing the history is in memory, and later it is saved") {
  const Disk disk;
  const std::string cause = GENERATE("No space left", "Not a directory");
  if (cause == "No space left") {
    fs::create_directory(disk.dir / "history");
    fs::create_symlink("/dev/full", disk.file);
  } else {
    test::write_file(disk.dir / "history", "");
  }
  HistoryStore store{disk.dir.path(), evening};
  store.add(evening, pull_of("app"));
  REQUIRE(eventually([&] { return !store.state().problem().empty(); }));
  CHECK_THAT(store.state().problem(), contains(cause));
  CHECK(images(store) == Words{"app"});

  fs::remove_all(disk.dir / "history");
  store.stop_saving(evening);
  CHECK(eventually([&] { return store.state().problem().empty(); }));
  CHECK(disk.read() == Words{"app"});
}

TEST_CASE("a process that has stopped saving leaves the file to the next") {
  const Disk disk;
  HistoryStore old{disk.dir.path(), evening};
  old.note_pull_id(evening, 5);
  REQUIRE(eventually([&] { return !test::read_file(disk.file).empty(); }));
  old.stop_saving(evening);
  old.add(evening, pull_of("late"));
  disk.run({"new"});
  CHECK(disk.read() == Words{"new"});
  CHECK(HistoryStore{disk.dir.path(), evening}.last_pull_id() == 6);
}

}  // namespace
}  // namespace pulld::telemetry

#include <chrono>
#include <string>
#include <vector>

#include "pulld/base/limits.hpp"
#include "runtime/pressure.hpp"
#include "runtime/retention.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;
using Ids = std::vector<std::string>;

constexpr Instant now = Instant{} + 24h;
// 5 % of it is 5,000 bytes.
constexpr Disk small_disk{.total = 100'000, .available = 50'000};

ParkedLease parked(Duration age, Weights weights) {
  return {.since = now - age, .weights = std::move(weights)};
}

Ids surplus(const ParkedLeases& leases, std::optional<Disk> disk = small_disk) {
  return decide_retention(leases, now, disk).surplus;
}

TEST_CASE("a lease's id says that it is ours, and for which image") {
  const std::string id = make_lease_id("docker.io/library/nginx:latest", 1);
  CHECK(is_our_lease(id));
  CHECK(image_prefix(id) == image_prefix(make_lease_id("docker.io/library/nginx:latest", 2)));
  CHECK(image_prefix(id) != image_prefix(make_lease_id("docker.io/library/nginx:1", 1)));
  // The next version of pulld has to recognise it.
  CHECK(make_lease_id("a", 255) == "pulld-af63dc4c8601ec8c-00000000000000ff");

  for (const std::string& other : Ids{"", "pulld-", "pulld-backup", id + "0", "x" + id.substr(1),
                                      id.substr(0, id.size() - 1) + "g"}) {
    CHECK_FALSE(is_our_lease(other));
  }
}

TEST_CASE("a parked lease lasts ten minutes, weighed or not") {
  CHECK(surplus({{"a", parked(10min - 1ns, {{"blob", 1}})}}).empty());
  CHECK(surplus({{"a", parked(10min, {{"blob", 1}})}}) == Ids{"a"});
  CHECK(surplus({{"a", {.since = now - 9min}}}).empty());
  CHECK(surplus({{"a", {.since = now - 10min}}}) == Ids{"a"});
}

TEST_CASE("a lease that holds nothing goes at once") {
  CHECK(surplus({{"a", parked(0s, {})}}) == Ids{"a"});
}

TEST_CASE("parked leases hold at most the lesser of 5 % of the disk and 10 GiB") {
  CHECK(surplus({{"a", parked(0s, {{"blob", 5'000}})}}).empty());
  CHECK(surplus({{"a", parked(0s, {{"blob", 5'001}})}}) == Ids{"a"});

  const auto disk =
      GENERATE(std::optional<Disk>{}, std::optional{Disk{1000 * gibibyte, 900 * gibibyte}});
  CHECK(surplus({{"a", parked(0s, {{"blob", 10 * gibibyte}})}}, disk).empty());
  CHECK(surplus({{"a", parked(0s, {{"blob", 10 * gibibyte + 1}})}}, disk) == Ids{"a"});
}

TEST_CASE("the newest leases that fit are kept, and what they share counts once") {
  const ParkedLeases leases{{"huge", parked(1s, {{"h", 6'000}})},
                            {"new", parked(2s, {{"shared", 3'000}})},
                            {"sibling", parked(3s, {{"shared", 3'000}, {"s", 1'000}})},
                            {"old", parked(4s, {{"o", 1'500}})},
                            {"tiny", parked(5s, {{"t", 10}})}};
  const Retention retention = decide_retention(leases, now, small_disk);
  CHECK(retention.surplus == Ids{"huge", "old"});
  CHECK(retention.held == 4'010);
}

TEST_CASE("nothing is kept on a disk with under 15 % free") {
  const ParkedLeases leases{{"a", parked(0s, {{"blob", 1}})}, {"unweighed", {.since = now}}};
  CHECK(surplus(leases, Disk{100'000, 15'000}).empty());
  CHECK(surplus(leases, Disk{100'000, 14'999}) == Ids{"a", "unweighed"});
}

TEST_CASE("past the limit on their number the oldest lease goes") {
  ParkedLeases leases{{"oldest", {.since = now - 1min}}};
  while (leases.size() < limits::parked_leases) {
    leases[std::to_string(leases.size())] = {.since = now};
  }
  CHECK(surplus(leases).empty());
  leases["one more"] = {.since = now};
  CHECK(surplus(leases) == Ids{"oldest"});
}

TEST_CASE("I/O pressure is the full ten-second average, read at most once a second") {
  const test::TempDir folder;
  const auto file = folder.path() / "io";
  PressureGauge gauge{file};
  CHECK(gauge.read(now) == 0);

  test::write_file(file,
                   "some avg10=90.00 avg60=1.00 avg300=1.00 total=5\n"
                   "full avg10=25.00 avg60=2.00 avg300=2.00 total=4\n");
  CHECK(gauge.read(now + 999ms) == 0);
  CHECK(gauge.read(now + 1s) == 0.25);

  test::write_file(file, GENERATE("", "full avg10=", "full avg10=nan", "full avg10=-3"));
  CHECK(gauge.read(now + 2s) == 0);
}

}  // namespace
}  // namespace pulld::runtime

#include <chrono>
#include <string>
#include <vector>

#include "pulld/base/limits.hpp"
#include "runtime/containerd/retention.hpp"
#include "runtime/pressure.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;
using Ids = std::vector<std::string>;

constexpr Instant now = Instant{} + 24h;
// 5 % of it is 5,000 bytes.
constexpr Disk small_disk{.total = 100'000, .available = 50'000};

IdleLease idle(Duration age, DiskUse use) {
  return {.since = now - age, .use = std::move(use)};
}

bool never_in_use(const std::string& /*id*/) {
  return false;
}

Ids surplus(const IdleLeaseMap& leases, std::optional<Disk> disk = small_disk) {
  return decide_retention(leases, now, disk, never_in_use).surplus;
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

TEST_CASE("an idle lease lasts ten minutes, measured or not") {
  CHECK(surplus({{"a", idle(10min - 1ns, {{"blob", 1}})}}).empty());
  CHECK(surplus({{"a", idle(10min, {{"blob", 1}})}}) == Ids{"a"});
  CHECK(surplus({{"a", {.since = now - 9min}}}).empty());
  CHECK(surplus({{"a", {.since = now - 10min}}}) == Ids{"a"});
}

TEST_CASE("an idle lease does not expire while its image is being pulled") {
  const IdleLeaseMap leases{{"a", idle(1h, {{"a", 1}})}, {"b", idle(1h, {{"b", 1}})}};
  const auto in_use = [](const std::string& id) { return id == "a"; };
  CHECK(decide_retention(leases, now, small_disk, in_use).surplus == Ids{"b"});
}

TEST_CASE("a lease that containerd has expired is forgotten, even if its image is held") {
  const IdleLeaseMap leases{{"a", {.since = now - 23h}}, {"b", {.since = now - 24h}}};
  const auto in_use = [](const std::string& /*id*/) { return true; };
  CHECK(decide_retention(leases, now, small_disk, in_use).surplus == Ids{"b"});
}

TEST_CASE("no lease is kept within the kubelet's thresholds") {
  const IdleLeaseMap leases{{"a", {.since = now}}};
  Disk disk = small_disk;
  disk.reserve = {.share = 0.5, .bytes = 50'000};
  CHECK(surplus(leases, disk).empty());
  disk.reserve =
      GENERATE(scheduler::DiskReserve{.share = 0.51}, scheduler::DiskReserve{.bytes = 50'001});
  CHECK(surplus(leases, disk) == Ids{"a"});
}

TEST_CASE("a lease that holds nothing goes at once") {
  CHECK(surplus({{"a", idle(0s, {})}}) == Ids{"a"});
}

TEST_CASE("idle leases hold at most the lesser of 5 % of the disk and 10 GiB") {
  CHECK(surplus({{"a", idle(0s, {{"blob", 5'000}})}}).empty());
  CHECK(surplus({{"a", idle(0s, {{"blob", 5'001}})}}) == Ids{"a"});

  const auto disk =
      GENERATE(std::optional<Disk>{}, std::optional{Disk{1000 * gibibyte, 900 * gibibyte}});
  CHECK(surplus({{"a", idle(0s, {{"blob", 10 * gibibyte}})}}, disk).empty());
  CHECK(surplus({{"a", idle(0s, {{"blob", 10 * gibibyte + 1}})}}, disk) == Ids{"a"});
}

TEST_CASE("the newest leases that fit are kept, and what they share counts once") {
  const IdleLeaseMap leases{{"huge", idle(1s, {{"h", 6'000}})},
                            {"new", idle(2s, {{"shared", 3'000}})},
                            {"sibling", idle(3s, {{"shared", 3'000}, {"s", 1'000}})},
                            {"old", idle(4s, {{"o", 1'500}})},
                            {"tiny", idle(5s, {{"t", 10}})}};
  const Retention retention = decide_retention(leases, now, small_disk, never_in_use);
  CHECK(retention.surplus == Ids{"huge", "old"});
  CHECK(retention.held == 4'010);
}

TEST_CASE("nothing is kept on a disk with under 15 % free") {
  const IdleLeaseMap leases{{"a", idle(0s, {{"blob", 1}})}, {"unmeasured", {.since = now}}};
  CHECK(surplus(leases, Disk{100'000, 15'000}).empty());
  CHECK(surplus(leases, Disk{100'000, 14'999}) == Ids{"a", "unmeasured"});
}

TEST_CASE("past the limit on their number the oldest lease goes") {
  IdleLeaseMap leases{{"oldest", {.since = now - 1min}}};
  while (leases.size() < limits::idle_leases) {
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

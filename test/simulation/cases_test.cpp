#include "simulation/cases/cases.hpp"

#include "support/catch.hpp"

using namespace pulld::simulation;

namespace {

void check_each(const std::vector<Case>& cases) {
  for (const Case& each : cases) {
    DYNAMIC_SECTION(each.name) {
      const std::vector<std::string> failed = failures(each);
      CAPTURE(failed);
      CHECK(failed.empty());
    }
  }
}

}  // namespace

TEST_CASE("on each unruly registry pulld does no worse than the runtime alone") {
  check_each(parity_cases());
}

TEST_CASE("no flood, backlog or shared layer holds up another pod") {
  check_each(load_cases());
}

TEST_CASE("healthy pulls are served in a good order") {
  check_each(order_cases());
}

TEST_CASE("stuck pulls delay others by a bounded time, and slow ones finish") {
  check_each(stall_cases());
}

TEST_CASE("late and failed inspections do no harm") {
  check_each(inspection_cases());
}

TEST_CASE("stuck pulls are passed on CRI-O too") {
  check_each(crio_cases());
}

TEST_CASE("no pull fills the disk in vain") {
  check_each(disk_cases());
}

TEST_CASE("whole pods start sooner, and a prefetch is never in the way") {
  check_each(pod_cases());
}

TEST_CASE("pulld measures the same whether it observes or schedules") {
  check_each(observing_cases());
}

TEST_CASE("a case is played once for each combination of its values") {
  const Case sums{"sums", [](Play& play) {
                    const int tens = play.each("tens", {10, 20});
                    play.at_most("sum", tens + play.each("ones", {1, 2, 3}), 22);
                  }};
  CHECK(failures(sums) == std::vector<std::string>{
                              "simulate case sums 5 (tens: 20, ones: 3) -- sum: 23, at most 22"});
}

TEST_CASE("a case fails if it expects nothing, or if a promise is broken") {
  CHECK(failures({"empty", [](Play&) {}}).size() == 1);
  const Hooks one_for_all{.request = [](auto& request) {
    request.merge_key = "all";
    request.by_digest = true;
  }};
  CHECK_THAT(failures(find_case("overtaking"), one_for_all).at(0), pulld::test::contains("BROKEN"));
}

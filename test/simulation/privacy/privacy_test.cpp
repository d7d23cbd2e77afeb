#include <map>
#include <string>

#include "privacy/cover.hpp"
#include "support/catch.hpp"
#include "world.hpp"

using namespace pulld::simulation;

namespace {

// The seeds that break each promise.
std::map<std::string, std::vector<int>> broken_in(int seeds, const Daemon::Faults& faults = {}) {
  std::map<std::string, std::vector<int>> broken;
  int hidden = 0;
  int published = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const PrivacyRun run = play_privacy(seed, faults);
    for (const std::string& promise : run.broken) broken[promise].push_back(seed);
    hidden += run.hidden;
    published += run.published;
  }
  REQUIRE(hidden > seeds);
  REQUIRE(published > seeds);
  return broken;
}

}  // namespace

TEST_CASE("promise 9: no pod sees an image that came with a login, wherever pulld is killed") {
  for (const auto& [promise, seeds] : broken_in(2'000)) {
    FAIL_CHECK(promise << ": " << seeds.size() << " seeds, the first is " << seeds.front());
  }
}

TEST_CASE("the runtime's sandbox image is never private, whichever pod names it") {
  const pulld::privacy::Mark mark{.name = "r/pause:3"};
  const std::vector marks{&mark};
  CHECK(is_private({.id = "x", .names = {"r/pause:3"}}, marks));
  CHECK_FALSE(is_private({.id = "x", .names = {"r/pause:3"}, .pinned = true}, marks));
}

TEST_CASE("the simulation catches a broken guard") {
  CHECK(broken_in(50, {.forgets_marks = true}).contains("a pod saw a private image"));
  CHECK(broken_in(50, {.removes_nothing = true}).contains("a private image was left on the node"));
  CHECK_FALSE(broken_in(500, {.pulls_before_adopting = true}).empty());
}

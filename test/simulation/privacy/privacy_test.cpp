#include <map>
#include <string>

#include "privacy/cover.hpp"
#include "simulation/seeds.hpp"
#include "support/catch.hpp"
#include "world.hpp"

using namespace pulld::simulation;

namespace {

// The seeds that break each promise.
std::map<std::string, std::vector<int>> broken_in(int seeds) {
  std::map<std::string, std::vector<int>> broken;
  int hidden = 0;
  int published = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const PrivacyRun run = play_privacy(seed);
    for (const std::string& promise : run.broken) broken[promise].push_back(seed);
    hidden += run.hidden;
    published += run.published;
  }
  REQUIRE(hidden > seeds);
  REQUIRE(published > seeds);
  return broken;
}

bool is_caught(const Daemon::Faults& sabotage, const std::string& promise) {
  for (int seed = 0; seed < 500; ++seed) {
    if (play_privacy(seed, sabotage).broken.contains(promise)) return true;
  }
  return false;
}

}  // namespace

TEST_CASE("promise 9: no pod sees an image that came with a login, wherever pulld is killed") {
  for (const auto& [promise, seeds] : broken_in(static_cast<int>(seed_count() / 5))) {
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
  CHECK(is_caught({.forgets_marks = true}, "a pod saw a private image"));
  CHECK(is_caught({.removes_nothing = true}, "a private image was left on the node"));
  CHECK(is_caught({.pulls_before_adopting = true}, "a published image was hidden"));
}

#include "runtime/crio/matcher.hpp"

#include "support/catch.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Instant start = Instant{} + 1h;
constexpr scheduler::PullId a{1};
constexpr scheduler::PullId b{2};

TEST_CASE("each attempt gets the folder that follows it, and the next waits for that") {
  FolderMatcher matcher;
  matcher.sent(a, start);
  CHECK(matcher.busy_until() == start + FolderMatcher::hold);
  matcher.appeared("A", start + 2ms);
  CHECK(matcher.busy_until() < start);
  matcher.sent(b, start + 3ms);
  matcher.appeared("B", start + 5ms);
  matcher.appeared("a stranger's, much later", start + 1s);
  CHECK(matcher.folder_of(a) == "A");
  CHECK(matcher.folder_of(b) == "B");
}

TEST_CASE("a stranger's folder amid a run of attempts puts them all in doubt") {
  FolderMatcher matcher;
  matcher.sent(a, start);
  matcher.appeared("a stranger's", start + 1ms);
  matcher.sent(b, start + 2ms);
  matcher.appeared("A", start + 400ms);
  matcher.appeared("B", start + 800ms);
  CHECK_FALSE(matcher.folder_of(a));
  CHECK_FALSE(matcher.folder_of(b));
}

TEST_CASE("an attempt without a folder takes none from the next, unless two come") {
  FolderMatcher matcher;
  matcher.sent(a, start);
  matcher.sent(b, start + FolderMatcher::hold);
  matcher.appeared("one", start + 600ms);
  CHECK(matcher.folder_of(b) == "one");
  CHECK(matcher.expects_folder(a, start + FolderMatcher::window - 1ms));
  CHECK_FALSE(matcher.expects_folder(a, start + FolderMatcher::window));

  matcher.appeared("two", start + 1500ms);
  CHECK_FALSE(matcher.folder_of(a));
  CHECK_FALSE(matcher.folder_of(b));
}

TEST_CASE("only a short name with another registry to try gets a second folder") {
  FolderMatcher matcher;
  const int registries = GENERATE(1, 2);
  matcher.sent(a, start, registries);
  matcher.appeared("first", start + 1ms);
  matcher.vanished("first", start + 10s);
  CHECK(matcher.busy_until() < start);
  matcher.appeared("second", start + 11s);
  CHECK(matcher.folder_of(a).has_value() == (registries == 2));
}

TEST_CASE("after events are lost no match holds, but later attempts are matched") {
  FolderMatcher matcher;
  matcher.sent(a, start);
  matcher.appeared("A", start);
  matcher.lost_track();
  matcher.sent(b, start + 1s);
  matcher.appeared("B", start + 1s);
  CHECK_FALSE(matcher.folder_of(a));
  CHECK(matcher.folder_of(b) == "B");
}

}  // namespace
}  // namespace pulld::runtime

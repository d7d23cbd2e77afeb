#include "engine/pods.hpp"

#include "pulld/base/limits.hpp"
#include "support/catch.hpp"

namespace pulld::engine {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a cancelled pod is refused for less than the kubelet's first back-off") {
  Pods pods;
  const Instant start{};
  pods.note_cancelled("web", start);
  pods.note_cancelled("", start);
  CHECK(pods.refusal("web", start + 7999ms));
  CHECK_FALSE(pods.refusal("web", start + 8s));
  CHECK_FALSE(pods.refusal("", start));
}

TEST_CASE("known and gone pods are bounded") {
  Pods pods;
  for (std::size_t i = 0; i < limits::known_pods; ++i) pods.note(std::to_string(i), 0);
  CHECK_FALSE(pods.note("one more", 0));
  CHECK(pods.note("0", 7));
  CHECK(pods.priority("0") == 7);

  for (std::size_t i = 0; i <= limits::remembered_gone_pods; ++i) pods.note_gone(std::to_string(i));
  CHECK_FALSE(pods.refusal("0", {}));
  CHECK(pods.refusal("1", {}));
}

TEST_CASE("a gone pod that a restored cluster brings back is served again") {
  Pods pods;
  pods.note_gone("web");
  REQUIRE(pods.refusal("web", {}));
  CHECK(pods.note("web", 0));
  CHECK_FALSE(pods.refusal("web", {}));
}

}  // namespace
}  // namespace pulld::engine

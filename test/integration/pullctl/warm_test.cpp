#include <nlohmann/json.hpp>

#include "console.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

using nlohmann::json;

// The entry, once it is in this state.
json await_state(const Console& node, std::size_t index, const std::string& state) {
  json entry;
  wait_for("a pre-pull that is " + state, [&] {
    entry = json::parse(node.ctl({"warm", "-o", "json"}).out).at("prePulls").at(index);
    return entry.at("state") == state;
  });
  return entry;
}

TEST_CASE("a node without pre-pulls is warm") {
  const Output output = Console{}.ctl({"warm"});
  CHECK(output.status == 0);
  CHECK(output.out == "The node is warm: prePullImages is empty.\n");
}

TEST_CASE("warm fails while a pre-pull is coming or retrying, and tells why one has failed") {
  Console node{"prePullImages: [base, miner]\nimagePolicy: [{name: no-miners, deny: [miner]}]\n"};
  const RuntimeCallPtr first = node.runtime.await_pull("base");
  CHECK(await_state(node, 0, "coming")["image"].get<std::string>() == "base");
  CHECK_THAT(await_state(node, 1, "failed")["reason"].get<std::string>(), contains("no-miners"));

  const Reply outage =
      failure(Code::unknown, "unexpected status code https://r.test/v2/: 503 Service Unavailable");
  node.runtime.always(image_method("PullImage"), outage);
  first->answer(outage);
  CHECK_THAT(await_state(node, 0, "retrying")["reason"].get<std::string>(), contains("503"));
  const Output output = node.ctl({"warm"});
  CHECK(output.status == 1);
  CHECK_THAT(output.out, contains("not warm: 0 of 2"));

  CHECK(node.ctl({"cancel", "base"}).status == 0);
  CHECK_THAT(await_state(node, 0, "failed")["reason"].get<std::string>(), contains("cancel"));
}

}  // namespace
}  // namespace pulld::test

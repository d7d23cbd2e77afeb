// The referee alone, on effects that are written out, so that no scheduler has to misbehave.

#include "simulation/checks/referee.hpp"

#include "pulld/base/limits.hpp"
#include "support/catch.hpp"

using namespace pulld;
using namespace pulld::simulation;
using namespace pulld::scheduler;

namespace {

// Pod n makes call n, and all want the same image.
struct Script {
  Script() { scenario.add_image(1); }

  CallerId ask(const std::string& pod_namespace = "default", std::size_t bytes = 1) {
    calls.push_back({.pod = scenario.pods.size()});
    scenario.pods.push_back(
        {.images = {0}, .pod_namespace = pod_namespace, .request_bytes = bytes});
    const CallerId caller{calls.size() - 1};
    referee.submitted(caller);
    return caller;
  }
  void answer(CallerId caller, PullResult result) {
    referee.check(0, Answer{pull, caller, result});
  }

  PullId pull{1};
  Scenario scenario;
  std::vector<Call> calls;
  Referee referee{scenario, calls};
};

}  // namespace

TEST_CASE_METHOD(Script, "a caller of a tag needs an attempt that started after it asked") {
  const CallerId first = ask();
  const CallerId early = ask();
  referee.check(0, Event{.pull = pull, .what = event::Queued{}});
  referee.check(0, StartAttempt{pull, first});
  const CallerId late = ask();
  referee.ended(pull, Outcome::success);
  CHECK_NOTHROW(answer(early, PullResult::success));
  CHECK_THROWS_WITH(answer(late, PullResult::success),
                    "a tag was resolved before its caller asked");

  SECTION("a later attempt will do") {
    referee.check(0, StartAttempt{pull, late});
    referee.ended(pull, Outcome::success);
    CHECK_NOTHROW(answer(late, PullResult::success));
  }
  SECTION("a digest cannot move") {
    scenario.images[0].by_digest = true;
    CHECK_NOTHROW(answer(late, PullResult::success));
  }
}

TEST_CASE_METHOD(Script, "only the namespace that holds most of a full queue is turned away") {
  ask("batch", limits::waiting_request_bytes - 1);
  const CallerId flooder = ask("batch");
  CHECK_THROWS_WITH(answer(flooder, PullResult::queue_full),
                    "a caller was turned away from a queue that had room");
  CHECK_THROWS_WITH(answer(ask("shop"), PullResult::queue_full),
                    "one namespace filled the queue for another");
  CHECK_NOTHROW(answer(flooder, PullResult::queue_full));
}

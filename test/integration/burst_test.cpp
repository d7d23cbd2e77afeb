// Thousands of callers at once.

#include <algorithm>

#include "integration/rig.hpp"
#include "pulld/base/limits.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

const std::string quiet = "logging: {level: error}\n";

std::vector<Call> start_pulls(Rig& rig, std::size_t count) {
  std::vector<Call> calls;
  calls.reserve(count);
  while (calls.size() < count) calls.push_back(rig.pull("image-" + std::to_string(calls.size())));
  return calls;
}

// The replies have to go out within pulld's grace period, and a sanitizer slows each of them.
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t flood = 300;
#else
constexpr std::size_t flood = limits::waiting_callers;
#endif

TEST_CASE("SIGTERM in the middle of a flood ends every call") {
  Rig rig{serial + quiet};
  const std::vector<Call> calls = start_pulls(rig, flood);
  REQUIRE(rig.pulld.client().image_status("app").ok());

  CHECK(rig.pulld.stop() == 0);
  CHECK(std::ranges::all_of(calls, [](const Call& call) {
    const Reply reply = call.wait();
    return reply.code == Code::unavailable && contains("pulld").match(reply.error);
  }));
}

// The sanitizer has its own allocator, which keeps freed memory on purpose.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("the memory of a burst of callers is given back") {
  Rig rig{serial + quiet};
  rig.pause();
  const auto resident = [&] { return usage_of(rig.pulld.process().pid()).resident; };
  const Bytes before = resident();

  const std::vector<Call> calls = start_pulls(rig, limits::waiting_callers);
  rig.await_callers(calls.size());
  const Bytes taken = resident() - before;
  // A caller that came last, and stays, must not keep the others' memory in place.
  for (std::size_t i = 0; i + 1 < calls.size(); ++i) calls[i].cancel();
  rig.await_callers(1);

  CHECK(eventually([&] { return resident() < before + taken / 4; }));
}
#endif

}  // namespace
}  // namespace pulld::test

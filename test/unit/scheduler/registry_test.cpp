// The token buckets, and what is remembered of each registry.

#include "scheduler/registry.hpp"

#include "pulld/base/limits.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Instant start = Instant{} + 1000h;

int drain(TokenBucket& bucket, Instant now) {
  int taken = 0;
  for (; bucket.ready_at() <= now && taken < 1000; ++taken) bucket.take(now);
  return taken;
}

TEST_CASE("a bucket gives its burst, and then a token each interval") {
  TokenBucket bucket{{.qps = 5, .burst = 10}};
  CHECK(drain(bucket, start) == 10);
  CHECK(drain(bucket, start + 199'999us) == 0);
  CHECK(drain(bucket, start + 200'000us) == 1);
  CHECK(drain(bucket, start + 1h) == 10);
}

TEST_CASE("a bucket's rate may be a fraction, absurdly slow, or unlimited") {
  TokenBucket fraction{{.qps = 0.25, .burst = 1}};
  CHECK(drain(fraction, start) == 1);
  CHECK(fraction.ready_at() == start + 4s);

  TokenBucket glacial{{.qps = 1e-30, .burst = 1}};
  CHECK(drain(glacial, start) == 1);
  CHECK(glacial.ready_at() > start + 8760h);

  TokenBucket unlimited{{.qps = 0, .burst = 1}};
  CHECK(drain(unlimited, start) == 1000);
}

TEST_CASE("a reload grants no fresh burst") {
  TokenBucket bucket{{.qps = 5, .burst = 10}};
  drain(bucket, start);
  bucket.reconfigure(start, {.qps = 1, .burst = 12});
  CHECK(drain(bucket, start) == 2);
}

TEST_CASE("past the limit on registries an idle one is forgotten, unless it is configured") {
  Context context{.now = start, .policy = {.registries = {{"configured", {}}}}};
  Registries registries;
  const auto use = [&](const std::string& host) {
    Registry& registry = registries.acquire(context, host);
    registry.path.setup = 1s;
    registries.release(context.now += 1ms, registry);
  };
  use("configured");
  use("busy");
  registries.acquire(context, "busy");
  for (std::size_t i = 0; i < limits::remembered_registries + 2; ++i) use(std::to_string(i));

  for (const std::string host : {"configured", "busy", "2", "0"}) {
    CAPTURE(host);
    CHECK(registries.acquire(context, host).path.setup.has_value() == (host != "0"));
  }
}

}  // namespace
}  // namespace pulld::scheduler

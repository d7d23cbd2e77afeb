#include "scheduler/capacity.hpp"
#include "scheduler/download.hpp"
#include "scheduler/token_bucket.hpp"
#include "support/catch.hpp"

using namespace std::chrono_literals;
using namespace pulld;
using namespace pulld::scheduler;

namespace {

constexpr Tuning tuning;
constexpr Instant start = Instant{} + 1000h;

int drain(TokenBucket& bucket, Instant now) {
  int taken = 0;
  for (; bucket.ready_at() <= now && taken < 1000; ++taken) bucket.take(now);
  return taken;
}

void feed(Capacity& capacity, double rate, double streams, int samples = 3) {
  for (int i = 0; i < samples; ++i) {
    capacity.add(tuning, {.rate = rate, .streams = streams, .length = 1s, .pulls = streams});
  }
}

constexpr Capacity::Offer plenty{.pulls = 100, .streams = 100};

}  // namespace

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

TEST_CASE("the meter waits for every moving layer, and spreads each step over its time") {
  Meter meter;
  meter.add({.from = start, .to = start + 1s, .bytes = step_bytes});
  CHECK_FALSE(meter.take(tuning, start + 1s, std::array{start + 1s, start}));

  meter.add({.from = start, .to = start + 2s, .bytes = step_bytes});
  const Sample sample = meter.take(tuning, start + 2s, std::array{start + 1s, start + 2s}).value();
  CHECK(sample.rate == Approx(1.5 * step_bytes));
  CHECK(sample.streams == Approx(2));
}

TEST_CASE("capacity widens until more streams carry no more, and then narrows") {
  Capacity capacity;
  feed(capacity, 4e6, 2);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(6));
  feed(capacity, 12e6, 6);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(18));
  feed(capacity, 20e6, 18);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(10).margin(1));
}

TEST_CASE("a link that one stream fills wants no second") {
  Capacity capacity;
  feed(capacity, 40e6, 6);
  feed(capacity, 40e6, 1);
  CHECK(capacity.streams_wanted(tuning, plenty) <= 1);
}

TEST_CASE("a lasting drop replaces the estimate, and a hiccup does not") {
  Capacity capacity;
  feed(capacity, 40e6, 2);
  capacity.add(tuning, {.rate = 4e6, .streams = 2, .length = 500ms});
  CHECK(capacity.rate() == Approx(40e6));
  feed(capacity, 4e6, 2);
  CHECK(capacity.rate() == Approx(4e6).epsilon(0.11));
}

TEST_CASE("one burst does not pass for a cap on each connection") {
  Capacity capacity;
  feed(capacity, 40e6, 2);
  capacity.add(tuning, {.rate = 60e6, .streams = 4, .length = 200ms});
  feed(capacity, 40e6, 4);
  CHECK(capacity.streams_wanted(tuning, plenty) < 2);
}

TEST_CASE("a resumed pull fetches nothing while another holds its lowest layer") {
  const Progress progress{.sized = true,
                          .layers = {{.digest = "base", .size = 100, .ingesting = true},
                                     {.digest = "top", .size = 100, .ingesting = true}}};
  const bool held = GENERATE(false, true);
  Download download;
  const auto streams_with = [&](Download::Claims claims) {
    download.start({}, {}, false);
    download.update({}, progress, claims);
    const int streams = download.open_layers();
    download.stop({});
    return streams;
  };
  REQUIRE(streams_with({}) == 2);
  CHECK(streams_with({held ? "base" : "other"}) == (held ? 0 : 2));
}

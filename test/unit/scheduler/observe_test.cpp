#include <array>

#include "scheduler/observer.hpp"
#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Bytes size = gibibyte;

struct Observed : Stages {
  // Inspects the running pulls. `layers` follows the order in which they started.
  std::vector<Observation> inspect(Duration after, const std::vector<Layers>& layers) {
    context.now += after;
    std::vector<Progress> progress(layers.size());
    std::vector<Report> reports;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      progress[i] = {.sized = true, .layers = layers[i]};
      reports.push_back({table.running()[i], &progress[i]});
    }
    return observer.observe({context.now, context.now}, reports, table.running());
  }

  // Shows the only pull's layer growing at the link's rate, up to and with step `last`.
  void steps(Bytes first, Bytes last) {
    for (Bytes step = first; step <= last; ++step) {
      inspect(step_time, {{fetching("a", size, step * step_bytes)}});
    }
  }

  Observer observer{context, 2};
};

TEST_CASE_METHOD(Observed, "a steady download shows the link's rate and the time to set up") {
  const Pull& pull = start("a");
  steps(0, 30);
  CHECK(observer.node().link.rate() == Approx(link_rate).epsilon(0.2));
  CHECK(pull.registry->path.capacity.rate() == Approx(link_rate).epsilon(0.2));
  CHECK(pull.registry->path.setup == step_time);
  CHECK(pull.measured.downloaded == 30 * step_bytes);
}

TEST_CASE_METHOD(Observed, "a shared layer counts once, and the second pull waits for the first") {
  const Pull& first = start("first");
  const Pull& second = start("second");
  for (const Bytes offset : {Bytes{0}, step_bytes}) {
    inspect(step_time, {{fetching("base", size, offset)}, {fetching("base", size, offset)}});
  }
  CHECK(first.measured.downloaded == step_bytes);
  CHECK(second.measured.downloaded == 0);
  CHECK(first.measured.layer_holder == PullId{});
  CHECK(second.measured.layer_holder == first.id);
}

TEST_CASE_METHOD(Observed, "a paused pull learns that another has fetched its layer") {
  Pull& paused = start("paused");
  inspect(step_time, {{fetching("base", size), fetching("top", 100)}});
  table.apply(Stop{&paused, PauseReason::preempted});
  start("other");
  inspect(step_time, {{fetching("base", size, size)}});
  observer.note_shared_layers(paused);
  CHECK(paused.download().remaining() == 100);
}

TEST_CASE_METHOD(Observed, "a success counts the bytes that no inspection showed") {
  Pull& pull = start("a");
  steps(0, 1);
  const Outcome outcome = GENERATE(Outcome::success, Outcome::transient);
  observer.observe_end(pull, {.outcome = outcome});
  CHECK(pull.measured.downloaded == (outcome == Outcome::success ? size : step_bytes));
}

TEST_CASE_METHOD(Observed, "a silence as long as the kept bytes took shows that Range is ignored") {
  Pull& pull = start("a");
  steps(0, 100);
  table.apply(Reconnect{&pull});
  const bool ignored = GENERATE(false, true);
  for (int look = 0; look < (ignored ? 100 : 1); ++look) steps(100, 100);
  steps(101, 103);
  CHECK(pull.registry->path.resuming == (ignored ? Resuming::fails : Resuming::works));
  CHECK((pull.account.lost_bytes > 0) == ignored);
}

TEST_CASE_METHOD(Observed, "shared permits go to the first layers, until more are seen to move") {
  context.runtime.traits.may_share_permits = true;
  observer.runtime_changed();
  start("first");
  const Pull& second = start("second");
  const auto look = [&](Bytes first_offset, Bytes second_offset) {
    Layers all_permits;
    for (int i = 0; i < tuning.shared_permits; ++i) {
      all_permits.push_back(fetching(std::to_string(i), size, first_offset));
    }
    inspect(step_time, {all_permits, {fetching("own", size, second_offset)}});
  };
  look(0, 0);
  look(step_bytes, 0);
  CHECK(second.measured.awaits_permit);
  CHECK(second.download().silence() == 0s);

  look(2 * step_bytes, step_bytes);
  CHECK_FALSE(second.measured.awaits_permit);
  CHECK_FALSE(observer.node().permits.count());

  observer.runtime_changed();
  CHECK(observer.node().permits.count() == tuning.shared_permits);
}

TEST_CASE_METHOD(Stages, "a layer that was on the node is no part of the download") {
  Pull& pull = start("a");
  show(pull, step_time,
       {{.digest = "whole", .size = 1000, .offset = 1000, .inherited = 1000},
        {.digest = "begun", .size = 100, .offset = 40, .inherited = 30, .ingesting = true}});
  CHECK(pull.download().total() == 100);
  CHECK(pull.download().missing_at_first() == 70);
  CHECK(pull.download().remaining() == 60);
}

TEST_CASE_METHOD(Stages, "a layer that was on the node does not pass for a slow unpack") {
  Pull& pull = start("a");
  const bool was_there = GENERATE(true, false);
  const Layers layers{
      {.digest = "base", .size = size, .offset = size, .inherited = was_there ? size : 0},
      fetching("top", size)};
  show(pull, step_time, layers);
  show(pull, 2s, layers);
  CHECK(pull.download().unpacking_for() == (was_there ? 0s : 2s));
}

TEST_CASE_METHOD(Stages, "bytes that come a second time are a sign of life, but no progress") {
  Pull& pull = downloading("a", size);
  const auto at_step = [&](Bytes step) {
    return show(pull, step_time, {fetching("a", size, step * step_bytes)}).news;
  };
  at_step(5);
  at_step(0);
  const News again = at_step(1);
  CHECK(again.active);
  CHECK_FALSE(again.progressed);
  CHECK(pull.download().refetches());
  CHECK(at_step(6).progressed);
  CHECK_FALSE(pull.download().refetches());
}

TEST_CASE_METHOD(Stages, "bytes that a stop writes out are progress, but no sign of life") {
  Pull& pull = downloading("a", size);
  table.apply(Reconnect{&pull});
  const News news = show(pull, step_time, {fetching("a", size, 2 * step_bytes)}).news;
  CHECK(news.progressed);
  CHECK_FALSE(news.active);
}

TEST_CASE_METHOD(Stages, "the time that an inspection takes to answer is no silence") {
  Download& download = downloading("a", size).measured.download;
  const Progress same{.sized = true, .layers = {fetching("a", size, step_bytes)}};
  Download::Claims claims;
  download.update({.asked = context.now + 1s, .answered = context.now + 1min}, same, claims);
  CHECK(download.silence() == 1s);
}

TEST_CASE_METHOD(Stages, "a tag that moves replaces the download's layers") {
  Pull& pull = downloading("a", size);
  CHECK(show(pull, step_time, {fetching("new", 100)}).news.layers_changed);
  CHECK(pull.download().total() == 100);
  CHECK(pull.download().remaining() == 100);
}

TEST_CASE("a new blob in the lease shows a free permit only if the pull was seen to fetch it") {
  Download download;
  download.start({}, {}, false);
  const bool was_seen_fetching = GENERATE(true, false);
  Download::Claims claims;
  download.update({}, {.fetching_metadata = was_seen_fetching}, claims);
  CHECK(download.update({}, {.committed_blobs = 1}, claims).metadata_arrived == was_seen_fetching);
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

constexpr Tuning tuning;
constexpr Instant start = Instant{} + 1000h;

TEST_CASE("a layer is counted once, unless it really comes again") {
  ByteCounter counter;
  const Layer whole{.digest = "a", .size = 100, .offset = 100, .high_water = 100, .inherited = 10};
  CHECK(counter.count(whole, start, start + 1s) == 90);
  CHECK(counter.count(whole, start, start + 2s) == 0);

  // The image was removed, and a later pull fetches it.
  CHECK_FALSE(counter.is_complete(whole, start + 3s));
  CHECK(counter.count(whole, start + 3s, start + 4s) == 90);

  // The layer was emptied.
  CHECK(counter.count({.digest = "a", .size = 100, .high_water = 100}, start, start + 5s) == 0);
  CHECK(counter.count(whole, start, start + 6s) == 100);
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

void feed(Capacity& capacity, double rate, double streams, int samples = 3) {
  for (int i = 0; i < samples; ++i) {
    capacity.add(tuning, {.rate = rate, .streams = streams, .length = 1s, .pulls = streams});
  }
}

constexpr Capacity::Offer plenty{.pulls = 100, .streams = 100};

TEST_CASE("capacity widens until more streams carry no more, and then narrows") {
  Capacity capacity;
  feed(capacity, 4e6, 2);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(2 * tuning.experiment_factor));
  feed(capacity, 12e6, 6);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(6 * tuning.experiment_factor));
  feed(capacity, 20e6, 18);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(10).margin(1));
}

TEST_CASE("slow streams are widened in small steps, as each test takes long") {
  Capacity capacity;
  feed(capacity, 1e6, 2);
  CHECK(capacity.streams_wanted(tuning, plenty) == Approx(2 * tuning.slow_widening));
}

TEST_CASE("a rate that was borrowed from another registry gives way to the first of its own") {
  Capacity capacity{Capacity::OnDrop::remember};
  const bool borrowed = GENERATE(true, false);
  capacity.add(tuning, {.rate = 40e6, .streams = 1, .length = 1s, .borrowed = borrowed});
  capacity.add(tuning, {.rate = 2e6, .streams = 1, .length = 1s});
  CHECK(capacity.rate() == Approx(borrowed ? 2e6 : 40e6));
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

}  // namespace
}  // namespace pulld::scheduler

// Layers that containerd fetches in parts, of which only the first shows its bytes as they come.

#include "scheduler/account.hpp"
#include "stages.hpp"
#include "support/catch.hpp"

namespace pulld::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr Bytes part = 16 * mebibyte;

struct InParts : Stages {
  explicit InParts(int permits) {
    context.runtime.traits.may_share_permits = true;
    context.runtime.traits.permits = permits;
    context.runtime.traits.part_bytes = part;
    node.permits.reset(context);
  }

  News show_offset(Pull& pull, Bytes size, Bytes offset) {
    News news = show(pull, 1s, {fetching(pull.image, size, offset)}).news;
    node.permits.learn(context, context.now, table.running(), nullptr);
    node.permits.assign(context, table.running());
    return news;
  }
};

Bytes bytes_of(const News& news) {
  Bytes sum = 0;
  for (const Segment& segment : news.segments) sum += segment.bytes;
  return sum;
}

TEST_CASE("a layer has a connection for each part, and takes as many permits") {
  InParts stages{12};
  Pull& pull = stages.start("large");
  const auto [size, offset, streams] = GENERATE(table<Bytes, Bytes, int>({
      {part, 0, 1},
      {part + 2 * mebibyte, mebibyte, 2},
      {part + 2 * mebibyte, 3 * mebibyte, 1},
      {5 * part, mebibyte, 5},
      {100 * part, mebibyte, 12},
  }));
  stages.show_offset(pull, size, 0);
  stages.show_offset(pull, size, offset);
  CHECK(pull.download().streams() == streams);

  Pull& later = stages.start("later");
  stages.show_offset(later, part, 0);
  CHECK(later.measured.awaits_permit == (streams == 12));
}

TEST_CASE("two layers in parts share the permits once both have begun") {
  InParts stages{12};
  Pull& one = stages.start("one");
  Pull& two = stages.start("two");
  for (const Bytes offset : {Bytes{0}, mebibyte}) {
    for (Pull* pull : {&one, &two}) stages.show_offset(*pull, 100 * part, offset);
  }
  CHECK(one.download().streams() == 6);
  CHECK(two.download().streams() == 6);
  CHECK(bytes_of(stages.show_offset(two, 100 * part, 3 * part)) == 0);
}

TEST_CASE("the first part's steps stand for all parts, and the burst that follows for none") {
  InParts stages{4};
  Pull& pull = stages.start("large");
  const Bytes size = 100 * part;
  stages.show_offset(pull, size, 0);
  CHECK(bytes_of(stages.show_offset(pull, size, mebibyte)) == 4 * mebibyte);
  CHECK(bytes_of(stages.show_offset(pull, size, 2 * part)) == 0);
  CHECK(bytes_of(stages.show_offset(pull, size, 4 * part)) == 0);
  CHECK(bytes_of(stages.show_offset(pull, size, 6 * part)) == 4 * part);
  CHECK(pull.download().silence() == Duration{});
}

TEST_CASE("the parts in memory count against a stop, even where the registry resumes") {
  InParts stages{48};
  Pull& pull = stages.start("large");
  pull.registry->path.resuming = Resuming::works;
  stages.show_offset(pull, 10 * part, 0);
  stages.show_offset(pull, 10 * part, mebibyte);
  CHECK(pull.download().buffered_bytes() == 9 * mebibyte);
  CHECK(affords_bytes(stages.estimates, pull));
  stages.show_offset(pull, 10 * part, 2 * mebibyte);
  CHECK_FALSE(affords_bytes(stages.estimates, pull));
  pull.verdict.health = Health::stalled;
  CHECK(affords_bytes(stages.estimates, pull));
}

}  // namespace
}  // namespace pulld::scheduler

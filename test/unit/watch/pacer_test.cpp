#include "watch/events/pacer.hpp"

#include "support/catch.hpp"

namespace pulld::watch {
namespace {

using namespace std::chrono_literals;
using Outcome = EventPacer::Outcome;

PodName pod(int number = 0) {
  return {std::to_string(number), "shop", "web"};
}

struct Pacer {
  // Returns the text, or "" if nothing is due.
  std::string write(Outcome outcome = Outcome::written) {
    last = pacer.take(now);
    if (!last) return "";
    pacer.finish(now, *last, outcome);
    return last->message;
  }

  EventPacer pacer;
  Instant now{1h};
  std::optional<EventWrite> last;
};

TEST_CASE_METHOD(Pacer, "the first event is written at once, and updates at growing intervals") {
  pacer.report(now, pod(), Reason::progress, "first");
  CHECK(write() == "first");
  CHECK_FALSE(last->exists);
  CHECK_FALSE(pacer.next_due());
  for (const Duration interval : {10s, 20s, 40s, 80s, 160s, 300s, 300s}) {
    pacer.report(now, pod(), Reason::progress, "old");
    pacer.report(now, pod(), Reason::progress, "latest");
    CHECK(pacer.next_due() == now + interval);
    now += interval - 1ns;
    CHECK(write().empty());
    now += 1ns;
    CHECK(write() == "latest");
    CHECK(last->exists);
  }
  CHECK(last->count == 8);
}

TEST_CASE_METHOD(Pacer, "a new reason is written at once, and ends the update of the old one") {
  pacer.report(now, pod(), Reason::progress, "1%");
  write();
  pacer.report(now, pod(), Reason::progress, "2%");
  pacer.report(now, pod(), Reason::stalled, "stalled");
  CHECK(write() == "stalled");
  CHECK_FALSE(pacer.next_due());
}

TEST_CASE_METHOD(Pacer, "a cancelled text is not written, even if its write was under way") {
  pacer.report(now, pod(), Reason::waiting, "waiting");
  const EventWrite taken = pacer.take(now).value();
  const std::string way = GENERATE("cancel", "cancel all", "forget");
  CAPTURE(way);
  if (way == "cancel") pacer.cancel(pod());
  if (way == "cancel all") pacer.cancel_all();
  if (way == "forget") pacer.forget(pod());
  pacer.finish(now, taken, Outcome::postponed);
  CHECK_FALSE(pacer.next_due());
}

TEST_CASE_METHOD(Pacer, "a text that comes during a write is kept for the next") {
  pacer.report(now, pod(), Reason::progress, "1%");
  const EventWrite taken = pacer.take(now).value();
  pacer.report(now, pod(), Reason::progress, "2%");
  pacer.finish(now, taken, Outcome::written);
  now += 10s;
  CHECK(write() == "2%");
}

TEST_CASE_METHOD(Pacer, "an event that exists is patched, and one that expired is created") {
  pacer.report(now, pod(), Reason::progress, "text");
  for (const bool exists : {false, true, false}) {
    CHECK(write(Outcome::wrong_verb) == "text");
    CHECK(last->exists == exists);
  }
}

TEST_CASE_METHOD(Pacer, "a postponed write waits for the pause, and a refused one is dropped") {
  pacer.report(now, pod(), Reason::progress, "text");
  write(Outcome::postponed);
  pacer.pause_until(now + 1min);
  CHECK(write().empty());
  now = pacer.next_due().value();
  CHECK(now == Instant{1h + 1min});
  CHECK(write(Outcome::refused) == "text");
  CHECK_FALSE(pacer.next_due());
}

TEST_CASE_METHOD(Pacer, "the node's writes are capped, and shared evenly among its pods") {
  constexpr int pods = 100;
  std::map<PodName, int> writes;
  int total = 0;
  for (const Instant end = now + 20min; now <= end; now += 2s) {
    for (int i = 0; i < pods; ++i) pacer.report(now, pod(i), Reason::progress, "text");
    for (const Reason reason : {Reason::waiting, Reason::stalled, Reason::retrying}) {
      pacer.report(now, pod(0), reason, "text");
    }
    for (; !write().empty(); ++total) ++writes[last->pod];
  }
  CHECK(total == EventPacer::burst + 20min / EventPacer::period);
  CHECK(writes.size() == pods);
  for (const auto& [name, count] : writes) CHECK((count == 3 || count == 4));
}

}  // namespace
}  // namespace pulld::watch

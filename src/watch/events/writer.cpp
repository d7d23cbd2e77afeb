#include "writer.hpp"

#include <utility>

#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/telemetry/log.hpp"
#include "request.hpp"

namespace pulld::watch {
namespace {

constexpr Duration first_pause = std::chrono::seconds{2};
constexpr Duration longest_pause = std::chrono::minutes{2};

}  // namespace

EventWriter::EventWriter(boost::asio::io_context& io, Api& api,
                         std::function<std::string()> node_name)
    : api_{api},
      node_name_{std::move(node_name)},
      timer_{io},
      backoff_{first_pause, longest_pause} {}

void EventWriter::report(const PodName& pod, Reason reason, std::string_view message) {
  pacer_.report(Instant::clock::now(), pod, reason,
                abridge(printable(message), limits::event_message_bytes));
  write_next();
}

void EventWriter::write_next() {
  if (writing_) return;
  const Instant now = Instant::clock::now();
  const auto write = pacer_.take(now);
  if (!write) {
    if (const auto due = pacer_.next_due()) timer_.at(*due, [this] { write_next(); });
    return;
  }
  writing_ = true;
  const auto reported = std::chrono::system_clock::now() - (now - write->reported);
  api_.send(event_request(*write, node_name_(), reported),
            [this, sent = *write](const ApiReply& reply) {
              writing_ = false;
              pacer_.finish(Instant::clock::now(), sent, judge(sent, reply));
              write_next();
            });
}

EventPacer::Outcome EventWriter::judge(const EventWrite& write, const ApiReply& reply) {
  using Outcome = EventPacer::Outcome;
  if (reply.problem.empty()) {
    backoff_.reset();
    failing_ = false;
    return Outcome::written;
  }
  if (reply.status == (write.exists ? 404 : 409)) return Outcome::wrong_verb;
  if (!std::exchange(failing_, true)) {
    telemetry::log::warning(
        "cannot write an event",
        {{"pod", write.pod.pod_namespace + '/' + write.pod.name}, {"why", reply.problem}});
  }
  // One namespace's refusal, as by its quota, must not hold up the others.
  if (reply.status / 100 == 4 && reply.status != 401 && reply.status != 429) {
    return Outcome::refused;
  }
  pacer_.pause_until(Instant::clock::now() + reply.retry_after + backoff_.next());
  return Outcome::postponed;
}

}  // namespace pulld::watch

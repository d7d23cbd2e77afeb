#include "event_log.hpp"

#include "pulld/scheduler/names.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::telemetry {
namespace {

namespace event = scheduler::event;
using scheduler::PullResult;

class EventLogger {
 public:
  explicit EventLogger(const scheduler::Event& event) : event_{event} {}

  void operator()(const event::Queued& queued) const {
    log::Fields fields = caller();
    if (queued.rechecks_tag) fields.emplace_back("reason", "tag_recheck");
    write(log::info, "pull queued", fields);
  }

  void operator()(const event::Merged& /*merged*/) const {
    write(log::info, "caller joined", caller());
  }
  void operator()(const event::Left& /*left*/) const { write(log::info, "caller left", caller()); }

  void operator()(const event::Started& started) const {
    log::Fields fields = with({{"attempt", started.attempt}, {"queued", started.queued}});
    if (started.token_wait > Duration{}) fields.emplace_back("token_wait", started.token_wait);
    write(log::info, "pull started", fields);
  }

  void operator()(const event::Sized& sized) const {
    write(log::info, "pull sized",
          with({{"total_bytes", sized.total}, {"missing_bytes", sized.missing}}));
  }

  // Several a second; the metrics have them.
  void operator()(const event::Downloaded& /*downloaded*/) const {}

  void operator()(const event::Unpacking& /*unpacking*/) const {
    write(log::info, "pull unpacking", with({}));
  }

  void operator()(const event::Stalled& stalled) const {
    write(log::warning, "pull stalled", with({{"silent", stalled.silent}}));
  }

  void operator()(const event::GaveUpSlot& /*gave_up*/) const {
    write(log::info, "pull stepped aside", with({}));
  }

  void operator()(const event::Recovered& /*recovered*/) const {
    write(log::info, "pull recovered", with({}));
  }

  void operator()(const event::Paused& paused) const {
    write(log::info, "pull paused", with({{"reason", name(paused.reason)}}));
  }

  // The retry or the failure that follows has a line.
  void operator()(const event::Throttled& /*throttled*/) const {}

  void operator()(const event::Retrying& retry) const {
    write(log::info, "pull will retry",
          with({{"cause", name(retry.cause)}, {"delay", retry.delay}}));
  }

  void operator()(const event::RangeIgnored& /*ignored*/) const {
    write(log::warning, "registry cannot resume downloads", with({{"registry", event_.registry}}));
  }

  void operator()(const event::Finished& finished) const {
    log::Fields fields = with({{"result", name(finished.result)},
                               {"attempts", finished.attempts},
                               {"downloaded_bytes", finished.downloaded},
                               {"queued", finished.queued},
                               {"downloading", finished.downloading},
                               {"unpacking", finished.unpacking}});
    if (finished.retrying > Duration{}) fields.emplace_back("retrying", finished.retrying);
    if (finished.next_try) fields.emplace_back("next_try", *finished.next_try);
    if (finished.result == PullResult::no_space) {
      // Operators search their logs for the words of ENOSPC.
      fields.emplace_back("error", finished.shortage.for_reserve
                                       ? "no space left above backgroundDiskReserve"
                                       : "no space left on the image file system");
      fields.emplace_back("needed_bytes", finished.shortage.needed);
      fields.emplace_back("room_bytes", finished.shortage.room);
    }
    switch (finished.result) {
      case PullResult::success:
        return log::info(event_.prefetch ? "fetched ahead" : "pull finished", fields);
      case PullResult::abandoned:
      case PullResult::cancelled:
      case PullResult::pod_gone:
      case PullResult::shutdown:
        return write(log::info, "pull stopped", fields);
      default:
        return write(log::error, "pull failed", fields);
    }
  }

 private:
  // Nobody waits for a prefetch, so nothing that happens to it calls for attention.
  void write(decltype(log::info) at_level, std::string_view message,
             const log::Fields& fields) const {
    (event_.prefetch ? log::debug : at_level)(message, fields);
  }

  [[nodiscard]] log::Fields with(log::Fields details) const {
    details.insert(details.begin(),
                   {{"pull", static_cast<std::uint64_t>(event_.pull)}, {"image", event_.image}});
    return details;
  }

  [[nodiscard]] log::Fields caller() const {
    return with({{"pod", pod_label(event_.pod_namespace, event_.pod_name)},
                 {"priority", name(event_.priority)}});
  }

  const scheduler::Event& event_;
};

}  // namespace

void log_event(const scheduler::Event& event) {
  std::visit(EventLogger{event}, event.what);
}

std::string pod_label(std::string_view pod_namespace, std::string_view pod_name) {
  if (pod_namespace.empty()) return std::string{pod_name};
  return std::string{pod_namespace}.append("/").append(pod_name);
}

}  // namespace pulld::telemetry

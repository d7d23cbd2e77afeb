#include "reports.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/telemetry/explain.hpp"

namespace pulld::engine {
namespace {

using scheduler::PullState;
using scheduler::PullStatus;
using scheduler::WaitReason;

constexpr std::size_t named_pulls = 2;
constexpr std::size_t name_bytes = 200;
constexpr std::size_t error_bytes = 500;

std::string image_of(const PullStatus& pull) {
  return "\"" + abridge(pull.image, name_bytes) + "\"";
}

// The pulls that go before the next one, as each namespace may know of them.
class Line {
 public:
  void add(const PullStatus& pull) {
    ++all_;
    std::set<std::string_view> counted;
    for (const scheduler::Waiter& waiter : pull.waiters) {
      if (waiter.prefetch || !counted.insert(waiter.pod_namespace).second) continue;
      Own& own = namespaces_[waiter.pod_namespace];
      ++own.count;
      if (own.names.size() < named_pulls) {
        own.names.push_back(image_of(pull) + " for pod " + abridge(waiter.pod_name, name_bytes));
      }
    }
  }

  [[nodiscard]] std::string describe(std::string_view pod_namespace) const {
    if (all_ == 0) return "it is next in line";
    const auto found = namespaces_.find(pod_namespace);
    const Own own = found == namespaces_.end() ? Own{} : found->second;
    std::vector<std::string> parts = own.names;
    if (own.count > parts.size()) {
      parts.push_back(fmt::format("{} more of this namespace", own.count - parts.size()));
    }
    if (all_ > own.count)
      parts.push_back(fmt::format("{} from outside this namespace", all_ - own.count));
    return fmt::format("{} {} ahead ({})", all_, all_ == 1 ? "pull is" : "pulls are",
                       fmt::join(parts, ", "));
  }

 private:
  struct Own {
    std::size_t count = 0;
    std::vector<std::string> names;
  };

  std::size_t all_ = 0;
  std::map<std::string_view, Own> namespaces_;
};

// Empty before any byte or size is known.
std::string extent_of(const PullStatus& pull) {
  if (pull.total.value_or(0) > 0) {
    return fmt::format("{}% of {}", std::min(pull.done, *pull.total) * 100 / *pull.total,
                       format_bytes(*pull.total));
  }
  return pull.done > 0 ? format_bytes(pull.done) : "";
}

std::string describe_progress(const PullStatus& pull) {
  std::vector<std::string> parts;
  if (std::string extent = extent_of(pull); !extent.empty()) parts.push_back(std::move(extent));
  if (pull.state == PullState::unpacking) {
    parts.emplace_back("unpacking");
  } else if (pull.bytes_per_second > 0) {
    parts.push_back(format_bytes(static_cast<Bytes>(pull.bytes_per_second)) + "/s");
    if (pull.time_left) parts.push_back("about " + format_elapsed(*pull.time_left) + " left");
  }
  if (parts.empty()) return "no size or bytes to show after " + format_elapsed(pull.age);
  return fmt::to_string(fmt::join(parts, ", "));
}

std::pair<Report::Reason, std::string> describe(const PullStatus& pull,
                                                const telemetry::AttemptError* error,
                                                const Line& line, std::string_view pod_namespace) {
  using Reason = Report::Reason;
  const std::string image = image_of(pull);
  const std::string why = telemetry::explain(pull);
  const std::string extent = pull.done > 0 ? " at " + extent_of(pull) : "";
  if (pull.state == PullState::backing_off && error != nullptr) {
    return {Reason::retrying,
            fmt::format("Attempt {} to pull image {} failed, {}: {}", error->attempt, image, why,
                        abridge(error->text, error_bytes))};
  }
  if (pull.reason == WaitReason::no_bytes) {
    return {Reason::stalled,
            fmt::format("The pull of image {} is stalled{}: {}", image, extent, why)};
  }
  if (pull.reason != WaitReason::none) {
    const bool in_line = pull.reason == WaitReason::pulls_ahead;
    return {Reason::waiting, fmt::format("The pull of image {} waits{}: {}", image, extent,
                                         in_line ? line.describe(pod_namespace) : why)};
  }
  return {Reason::progress, fmt::format("Pulling image {}: {}", image, describe_progress(pull))};
}

}  // namespace

std::map<std::string, Report> compose_reports(std::span<const PullStatus> pulls,
                                              const telemetry::History& history) {
  std::map<std::string, Report> reports;
  Line line;
  for (const PullStatus& pull : pulls) {
    if (pull.prefetch) continue;
    for (const scheduler::Waiter& waiter : pull.waiters) {
      if (waiter.prefetch || waiter.pod_uid.empty() || waiter.waited < report_after ||
          reports.size() == limits::known_pods) {
        continue;
      }
      const auto [reason, text] =
          describe(pull, history.last_error(pull.pull), line, waiter.pod_namespace);
      reports.try_emplace(waiter.pod_uid,
                          Report{waiter.pod_namespace, waiter.pod_name, reason, printable(text)});
    }
    const bool holds_nobody_up = pull.state == PullState::backing_off ||
                                 (pull.without_slot && pull.state == PullState::stalled);
    if (!holds_nobody_up) line.add(pull);
  }
  return reports;
}

}  // namespace pulld::engine

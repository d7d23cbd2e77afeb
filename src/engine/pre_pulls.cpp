#include "pre_pulls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "layer_hold.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/runtime/images.hpp"
#include "pulld/scheduler/names.hpp"
#include "pulld/telemetry/explain.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::engine {

using State = telemetry::PrePullState;

struct PrePulls::Entry {
  Entry(boost::asio::io_context& io, std::string image) : status{std::move(image)}, timer{io} {}

  void fail(std::string_view cause, const std::string& reason) {
    status = {status.image, State::failed, cause, abridge(reason, limits::shown_text_bytes)};
    hold.reset();
    has_arrived_in_private = false;
    logins.clear();
    timer.cancel();
    telemetry::log::warning(
        awaits_watch ? "pre-pull waits for pulld-watch" : "pre-pull given up until the next reload",
        {{"image", status.image}, {"error", status.reason}});
  }

  // It stays so while a renewal is under way, or waits for pulld-watch.
  [[nodiscard]] bool is_held() const {
    return has_arrived_in_private && hold && hold->has_layers();
  }

  telemetry::PrePullStatus status;
  std::string name;  // Normalised.
  std::optional<scheduler::CallerId> caller;
  std::string refusal;  // The registry's last.
  bool awaits_watch = false;
  std::vector<Login> logins;  // Those not tried yet.
  std::optional<Instant> got_logins_at;
  std::string image_id;
  Instant arrived_at{};
  bool has_arrived_in_private = false;
  bool is_listed = false;  // The node had an image of its name when pulld last looked.
  std::optional<LayerHold> hold;
  runtime::Timer timer;
};

namespace {

using namespace std::chrono_literals;

constexpr Duration plugin_retry = 1min;
constexpr Duration login_may_expire = 10min;
constexpr Duration renewal_period = limits::lease_time / 2;
constexpr Duration check_period = 1min;

// A pre-pull is tried again as a new pull, so the cause may be in the record of the one before.
void describe_pull(telemetry::PrePullStatus& status, const scheduler::PullStatus& pull,
                   const telemetry::History& history) {
  status.reason = telemetry::explain(pull);
  if (pull.state != scheduler::PullState::backing_off) return;
  status.state = State::retrying;
  status.cause = "error";
  if (const auto* error = history.last_error(pull.pull)) {
    status.reason += ": " + error->text;
    return;
  }
  const auto& records = history.finished();
  const auto before = std::find_if(records.rbegin(), records.rend(), [&pull](const auto& record) {
    return record.image == pull.image && record.outcome.next_try;
  });
  if (before == records.rend()) return;
  status.cause = scheduler::name(before->outcome.result);
  const bool is_runtimes = before->outcome.result == scheduler::PullResult::error;
  status.reason += ": ";
  status.reason +=
      is_runtimes && !before->errors.empty() ? before->errors.back().text : status.cause;
}

// An image that is on the node stays there, whatever becomes of a pull that would refresh it.
void show_as_present(telemetry::PrePullStatus& status, bool kept_private) {
  if (status.state == State::present) return;
  status = {.image = status.image,
            .state = State::present,
            .reason = status.state == State::coming ? "" : "it is not refreshed: " + status.reason,
            .kept_private = kept_private};
}

}  // namespace

PrePulls::PrePulls(boost::asio::io_context& io, PullHost& host, runtime::Runtime& runtime)
    : io_{io}, host_{host}, runtime_{runtime}, check_timer_{io} {}

void PrePulls::want(const std::vector<std::string>& images, bool for_all_pods) {
  const bool reopens = std::exchange(for_all_pods_, for_all_pods) != for_all_pods;
  const std::set<std::string> listed{images.begin(), images.end()};
  std::vector<scheduler::CallerId> dropped;
  std::erase_if(entries_, [&](const auto& item) {
    const Entry& entry = *item.second;
    if (listed.contains(item.first) && !(reopens && entry.got_logins_at)) return false;
    if (entry.caller) dropped.push_back(*entry.caller);
    return true;
  });
  for (const scheduler::CallerId caller : dropped) host_.withdraw(caller);

  for (const std::string& image : images) {
    EntryPtr& entry = entries_[image];
    if (entry && entry->status.state == State::coming) continue;
    if (!entry) entry = std::make_shared<Entry>(io_, image);
    start(entry);
  }
  check_images();
}

bool PrePulls::cancel(const std::string& name) {
  bool found = false;
  for (const auto& [image, entry] : entries_) {
    if (entry->name != name || entry->status.state != State::retrying) continue;
    entry->awaits_watch = false;
    entry->fail("cancelled", refusals::cancelled().status.message);
    found = true;
  }
  return found;
}

void PrePulls::logins_available() {
  for (const auto& [image, entry] : entries_) {
    if (entry->awaits_watch) ask_logins(entry);
  }
}

void PrePulls::start(const EntryPtr& entry) {
  entry->timer.cancel();
  entry->awaits_watch = false;
  entry->got_logins_at.reset();
  const Admission admission = host_.preview({.request = make_pull_request(entry->status.image)});
  entry->name = admission.name;
  submit(entry, nullptr);
  if (admission.violation && admission.violation->enforced) entry->status.cause = "policy";
}

void PrePulls::submit(const EntryPtr& entry, const Login* login) {
  const bool is_private = login != nullptr && !for_all_pods_;
  entry->status = {.image = entry->status.image, .kept_private = is_private};
  if (is_private && !entry->hold) entry->hold.emplace(runtime_, entry->name);
  const Credentials credentials =
      login != nullptr ? Credentials{login->username, login->password} : Credentials{};
  const auto was_answered = std::make_shared<bool>(false);
  const scheduler::CallerId caller = host_.submit(
      {.request = make_pull_request(entry->status.image, {}, login),
       .priority = scheduler::Priority::background,
       .keeps_trying = true,
       .secrecy = is_private ? privacy::Secrecy::kept : privacy::Secrecy::none,
       .from_cri = false},
      [this, weak = std::weak_ptr{entry}, credentials, was_answered](const rpc::Reply& reply) {
        *was_answered = true;
        if (const EntryPtr same = weak.lock()) answered(same, reply, credentials);
      });
  // A refusal comes before submit returns.
  if (!*was_answered) entry->caller = caller;
}

void PrePulls::answered(const EntryPtr& entry, const rpc::Reply& reply,
                        const Credentials& credentials) {
  entry->caller.reset();
  if (reply.status.ok()) {
    entry->image_id = runtime::pulled_id(reply.body);
    entry->arrived_at = Instant::clock::now();
    entry->status.state = State::present;
    entry->has_arrived_in_private = entry->status.kept_private;
    entry->logins.clear();
    entry->is_listed = !entry->status.kept_private;
    if (entry->is_listed) return entry->hold.reset();
    entry->timer.after(renewal_period, [this, weak = std::weak_ptr{entry}] { start(weak.lock()); });
    return check_images();
  }
  entry->refusal = redact(reply.status.message, credentials);
  if (!is_refusal_of_login(reply.status)) {
    const bool cancelled = reply.status.message == refusals::cancelled().status.message;
    return entry->fail(cancelled ? "cancelled" : "error", entry->refusal);
  }
  const auto got_at = entry->got_logins_at;
  if (!got_at || Instant::clock::now() - *got_at > login_may_expire) return ask_logins(entry);
  try_next_login(entry);
}

void PrePulls::ask_logins(const EntryPtr& entry) {
  entry->awaits_watch = false;
  entry->status = {entry->status.image};
  host_.find_logins(entry->status.image, {}, [this, weak = std::weak_ptr{entry}](Logins found) {
    const EntryPtr same = weak.lock();
    if (!same) return;
    same->awaits_watch = !found.answered;
    if (same->awaits_watch && same->is_held()) {
      same->status = {same->status.image, State::retrying, "credentials",
                      "pulld-watch is not connected"};
      return;
    }
    if (same->awaits_watch) {
      return same->fail("refused", same->refusal +
                                       " (pulld-watch is not connected, so the "
                                       "node's credentials were not tried)");
    }
    if (found.logins.empty() && !found.problem.empty()) {
      same->status = {same->status.image, State::retrying, "credentials",
                      fmt::format("{} (the node's credentials could not be had: {})", same->refusal,
                                  found.problem)};
      return same->timer.after(plugin_retry, [this, weak] { ask_logins(weak.lock()); });
    }
    same->logins = std::move(found.logins);
    same->got_logins_at = Instant::clock::now();
    try_next_login(same);
  });
}

void PrePulls::try_next_login(const EntryPtr& entry) {
  if (entry->logins.empty()) return entry->fail("refused", entry->refusal);
  if (!for_all_pods_ && !runtime_.backend().can_keep_private()) {
    return entry->fail("private",
                       "it needs the node's credentials, and this runtime cannot keep an image "
                       "private; set prePullForAllPods if every pod on the node may use it");
  }
  const Login login = std::move(entry->logins.front());
  entry->logins.erase(entry->logins.begin());
  submit(entry, &login);
}

void PrePulls::check_images() {
  if (entries_.empty() || std::exchange(checking_, true)) return;
  runtime_.list_images([this, asked_at = Instant::clock::now()](const auto& images) {
    checking_ = false;
    if (images) compare_with(*images, asked_at);
    // Nothing tells when a full disk takes the layers of a private image.
    const auto is_private = [](const auto& item) { return item.second->status.kept_private; };
    if (std::ranges::any_of(entries_, is_private)) {
      check_timer_.after(check_period, [this] { check_images(); });
    }
  });
}

// To fetch it again would fill the disk that the kubelet has just freed, round after round.
void PrePulls::compare_with(const std::vector<privacy::Image>& images, Instant listed_at) {
  for (const auto& [image, entry] : entries_) {
    if (entry->arrived_at > listed_at) continue;
    const auto is_it = [&entry = *entry](const privacy::Image& one) {
      return one.id == entry.image_id || std::ranges::count(one.names, entry.name) > 0 ||
             std::ranges::count(one.names, entry.image_id) > 0;
    };
    entry->is_listed = std::ranges::any_of(images, is_it);
    if (entry->status.state != State::present) continue;
    if (entry->is_listed) {
      entry->status.kept_private = false;
      entry->hold.reset();
      entry->timer.cancel();
    } else if (!entry->hold) {
      entry->fail("removed",
                  "it was removed from the node, as by the kubelet's image GC; "
                  "pinnedImages prevents that");
    } else if (!entry->hold->has_layers()) {
      entry->fail("removed", "its layers were given up, as when the disk is nearly full");
    }
  }
}

bool PrePulls::is_pulling() const {
  return std::ranges::any_of(entries_,
                             [](const auto& item) { return item.second->caller.has_value(); });
}

std::vector<telemetry::PrePullStatus> PrePulls::status(
    const std::vector<std::string>& images, const std::vector<scheduler::PullStatus>& pulls,
    const telemetry::History& history) const {
  std::map<scheduler::CallerId, const scheduler::PullStatus*> pull_of;
  for (const scheduler::PullStatus& pull : pulls) {
    for (const scheduler::Waiter& waiter : pull.waiters) pull_of[waiter.caller] = &pull;
  }
  std::vector<telemetry::PrePullStatus> statuses;
  std::set<std::string_view> listed;
  for (const std::string& image : images) {
    if (!listed.insert(image).second) continue;
    const auto found = entries_.find(image);
    if (found == entries_.end()) {
      statuses.push_back({.image = image, .reason = "the runtime is unreachable"});
      continue;
    }
    const Entry& entry = *found->second;
    statuses.push_back(entry.status);
    const auto pull = entry.caller ? pull_of.find(*entry.caller) : pull_of.end();
    if (pull != pull_of.end()) describe_pull(statuses.back(), *pull->second, history);
    if (entry.is_listed || entry.is_held()) show_as_present(statuses.back(), !entry.is_listed);
  }
  return statuses;
}

}  // namespace pulld::engine

#include "reflector.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "../document.hpp"
#include "pulld/base/text.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::watch {
namespace {

namespace log = telemetry::log;
using namespace std::chrono_literals;

constexpr Duration first_delay = 800ms;
constexpr Duration longest_delay = 30s;
// Looking for the kubeconfig costs the API server nothing, and a node's first pods follow it soon.
constexpr Duration file_delay = 1s;
constexpr Duration list_time = 90s;
constexpr Duration shortest_watch = 5min;
constexpr Duration longest_watch = 10min;
// How long after its timeoutSeconds a watch counts as dead.
constexpr Duration watch_grace = 30s;
// A watch that lasted this long ends the back-off.
constexpr Duration steady_watch = 10s;

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return absl::AsciiStrToLower(name.data());
}

}  // namespace

struct Reflector::Watch {
  std::optional<Instant> accepted;
  std::optional<PodUpdate> error;
  std::optional<LineSplitter> lines;
};

Reflector::Reflector(boost::asio::io_context& io, ApiClient& api, PodTable& pods,
                     const std::string& node_name, StateHandler state_changed)
    : api_{api},
      pods_{pods},
      given_node_name_{absl::AsciiStrToLower(node_name)},
      state_changed_{std::move(state_changed)},
      timer_{io},
      backoff_{first_delay, longest_delay} {}

void Reflector::resume() {
  if (const std::string problem = api_.check_files(); !problem.empty()) {
    fail(problem, random_between(file_delay / 2, file_delay));
  } else if (!must_list_) {
    watch();
  } else if (!given_node_name_.empty()) {
    node_name_ = given_node_name_;
    list();
  } else {
    api_.certified_node([this](const Result<std::string>& name) {
      if (!name) {
        retry(name.problem());
        return;
      }
      node_name_ = name->empty() ? host_name() : *name;
      list();
    });
  }
}

// With a resourceVersion the API server answers from its cache. After the first list it is the last
// one seen, as an older answer would make new pods seem deleted.
void Reflector::list() {
  pods_.begin_list();
  const auto all_identified = std::make_shared<bool>(true);
  const auto items = std::make_shared<ListSplitter>([this, all_identified](const ObjectText& item) {
    PodUpdate update = read_list_item(item);
    if (update.pod.id.uid.empty()) *all_identified = false;
    apply(std::move(update));
  });
  const auto received = [items](std::string_view bytes) {
    items->feed(bytes);
    return true;
  };
  api_.send(
      {.path = pods_path(), .time_limit = list_time, .received = received},
      [this, items, all_identified](const ApiReply& reply) {
        if (reply.problem.empty()) {
          finish_list(items->envelope(), *all_identified);
          return;
        }
        // The server cannot serve that version, as after a restore of etcd.
        if (reply.status == 410 || reply.status == 504) resource_version_.clear();
        const bool may_be_misnamed = reply.status == 403;
        retry(
            fmt::format(
                "cannot list the pods of node \"{}\": {}{}", node_name_, reply.problem,
                may_be_misnamed ? " (if the node has another name, give it with --node-name)" : ""),
            reply.retry_after);
      });
}

void Reflector::finish_list(const ObjectText& envelope, bool all_identified) {
  const Json list = parse_json(envelope.text());
  const std::string version = text_at(child(list.root, "metadata"), "resourceVersion");
  if (!list.problem.empty() || list.root.find("items") == nullptr || version.empty() ||
      version.size() > limits::object_name_bytes) {
    retry("cannot list pods: the answer is not a complete list");
    return;
  }
  // An item without a UID could be any of the pods that seem to have vanished.
  if (all_identified) pods_.end_list();
  resource_version_ = version;
  must_list_ = false;
  log::info("listed the pods", {{"node", node_name_}, {"pods", pods_.uids_to_tell().size()}});
  set_state({.listed = true, .problem = state_.problem});
  watch();
}

void Reflector::watch() {
  const auto lifetime = std::chrono::duration_cast<std::chrono::seconds>(
      random_between(shortest_watch, longest_watch));
  const auto current = std::make_shared<Watch>();
  current->lines.emplace(
      [this, &running = *current](const ObjectText& line) { handle_event(line, running); });
  const auto accepted = [this, current] {
    current->accepted = Instant::clock::now();
    if (!state_.problem.empty()) log::info("watching the pods");
    set_state({.listed = true});
  };
  const auto received = [current](std::string_view bytes) {
    current->lines->feed(bytes);
    return !current->error;
  };
  api_.send({.path = fmt::format("{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}",
                                 pods_path(), lifetime.count()),
             .time_limit = lifetime + watch_grace,
             .accepted = accepted,
             .received = received},
            [this, current](const ApiReply& reply) { finish_watch(*current, reply); });
}

void Reflector::handle_event(const ObjectText& line, Watch& watch) {
  if (watch.error) return;
  PodUpdate update = read_watch_event(line);
  if (update.type == "ERROR") {
    watch.error = std::move(update);
    return;
  }
  if (!update.resource_version.empty()) resource_version_ = update.resource_version;
  if (update.type != "BOOKMARK") apply(std::move(update));
}

void Reflector::finish_watch(const Watch& watch, const ApiReply& reply) {
  const bool was_steady = watch.accepted && Instant::clock::now() - *watch.accepted >= steady_watch;
  if (was_steady) backoff_.reset();
  const int code = watch.error ? watch.error->error_code : reply.status;
  // After a 403 the node may have another name, and after a 504 the version is from the future.
  must_list_ = code == 410 || code == 403 || code == 504 || (watch.error && code != 429);
  if (code == 410) {
    timer_.after(backoff_.next(), [this] { resume(); });
  } else if (watch.error) {
    retry(fmt::format("the watch ended with error {}: {}", code, watch.error->problem));
  } else if (!reply.problem.empty()) {
    retry("cannot watch pods: " + reply.problem, reply.retry_after);
  } else {
    timer_.after(was_steady ? Duration{} : backoff_.next(), [this] { resume(); });
  }
}

void Reflector::apply(PodUpdate update) {
  const PodName pod = update.pod.id;
  if (!update.problem.empty()) complain(pod, update.problem);
  if (pod.uid.empty()) return;
  if (update.type == "DELETED") {
    pods_.remove(update.pod);
  } else if (!pods_.put(std::move(update.pod))) {
    complain(pod, fmt::format("the node has over {} pods", limits::watched_live_pods));
  }
}

void Reflector::complain(const PodName& pod, const std::string& problem) {
  if (complained_of_.size() >= limits::watched_live_pods) complained_of_.clear();
  if (!complained_of_.insert(pod.uid.empty() ? problem : pod.uid).second) return;
  log::warning("skipped an object from the API server",
               {{"pod", pod.pod_namespace + '/' + pod.name}, {"why", problem}});
}

void Reflector::retry(const std::string& problem, Duration at_least) {
  fail(problem, at_least + backoff_.next());
}

void Reflector::fail(const std::string& problem, Duration delay) {
  const std::string shown = printable(problem);
  if (shown != state_.problem) log::warning("not watching the pods", {{"why", problem}});
  set_state({.listed = state_.listed, .problem = shown});
  timer_.after(delay, [this] { resume(); });
}

void Reflector::set_state(const WatchState& state) {
  if (std::exchange(state_, state) != state) state_changed_(state_);
}

std::string Reflector::pods_path() const {
  std::string path = "/api/v1/pods?fieldSelector=" + percent_encode("spec.nodeName=" + node_name_);
  if (!resource_version_.empty()) path += "&resourceVersion=" + percent_encode(resource_version_);
  return path;
}

}  // namespace pulld::watch

#pragma once

#include <functional>
#include <set>
#include <string>

#include "../api/client.hpp"
#include "../backoff.hpp"
#include "pulld/runtime/timer.hpp"
#include "table.hpp"

namespace pulld::watch {

// As State in proto/watch.proto.
struct WatchState {
  bool listed = false;
  std::string problem;

  bool operator==(const WatchState&) const = default;
};

// Keeps the table in step with the API server: it lists the node's pods, and then watches them.
class Reflector {
 public:
  using StateHandler = std::function<void(const WatchState&)>;

  // Without a node name it takes the client certificate's, or else the host's.
  Reflector(boost::asio::io_context& io, ApiClient& api, PodTable& pods,
            const std::string& node_name, StateHandler state_changed);

  void start() { resume(); }

  // Empty until the first list begins.
  const std::string& node_name() const { return node_name_; }

 private:
  struct Watch;

  void resume();
  void list();
  void finish_list(const ObjectText& envelope, bool all_identified);
  void watch();
  void handle_event(const ObjectText& line, Watch& watch);
  void finish_watch(const Watch& watch, const ApiReply& reply);
  void apply(PodUpdate update);
  void complain(const PodName& pod, const std::string& problem);
  void fail(const std::string& problem, Duration delay);
  void retry(const std::string& problem, Duration at_least = {});
  void set_state(const WatchState& state);
  std::string pods_path() const;

  ApiClient& api_;
  PodTable& pods_;
  std::string given_node_name_;
  std::string node_name_;
  StateHandler state_changed_;
  runtime::Timer timer_;
  Backoff backoff_;
  WatchState state_;
  std::string resource_version_ = "0";
  bool must_list_ = true;
  std::set<std::string> complained_of_;  // UIDs, so that a pod's every update is not logged.
};

}  // namespace pulld::watch

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pull_host.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/telemetry/history.hpp"
#include "pulld/telemetry/warmth.hpp"

namespace pulld::engine {

// Pulls each configured image until it is there or refused: without credentials, and then with each
// of the node's.
class PrePulls {
 public:
  PrePulls(boost::asio::io_context& io, PullHost& host, runtime::Runtime& runtime);

  // Leaves the pulls of these images alone, starts the others, and withdraws the rest.
  void want(const std::vector<std::string>& images, bool for_all_pods);
  // Gives up the entries of this normalised name that wait for credentials, and so have no pull.
  // False if there is none.
  bool cancel(const std::string& name);
  // pulld-watch has connected.
  void logins_available();
  // Notices the images that are no longer there.
  void compare_with(const std::vector<privacy::Image>& images, Instant listed_at);
  void check_images();

  [[nodiscard]] bool is_pulling() const;
  // `pulls` is needed only while is_pulling().
  [[nodiscard]] std::vector<telemetry::PrePullStatus> status(
      const std::vector<std::string>& images, const std::vector<scheduler::PullStatus>& pulls,
      const telemetry::History& history) const;

 private:
  struct Entry;
  using EntryPtr = std::shared_ptr<Entry>;

  void start(const EntryPtr& entry);
  void submit(const EntryPtr& entry, const Login* login);
  void answered(const EntryPtr& entry, const rpc::Reply& reply, const Credentials& credentials);
  void ask_logins(const EntryPtr& entry);
  void try_next_login(const EntryPtr& entry);

  boost::asio::io_context& io_;
  PullHost& host_;
  runtime::Runtime& runtime_;
  std::map<std::string, EntryPtr> entries_;
  bool for_all_pods_ = false;
  bool checking_ = false;
  runtime::Timer check_timer_;
};

}  // namespace pulld::engine

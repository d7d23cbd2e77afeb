#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client.hpp"
#include "containerd/api.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/runtime/timer.hpp"
#include "pulld/runtime/upstream.hpp"

namespace pulld::runtime {

// Finds the runtime, learns what it can do, notices when it goes or hangs, and finds it again.
class Connection final : public Upstream {
 public:
  Connection(boost::asio::io_context& io, Client& client, const config::Settings& settings);

  void start(std::function<void()> changed);
  // Why CRI-O's staging folders cannot be seen; empty if they can.
  void set_sight(std::optional<Obstacle> obstacle);
  void note_range_refused(std::string registry) { backend_.range_refused_by = std::move(registry); }

  [[nodiscard]] const Backend& backend() const override { return backend_; }
  rpc::Channel& channel() override { return client_.channel(); }
  rpc::Cancel when_reachable(std::function<void()> reachable) override;
  [[nodiscard]] std::uint64_t epoch() const override { return epoch_; }
  void lose(std::uint64_t epoch, const std::string& reason) override;
  void check_health() override;
  void after_health_check(std::function<void()> checked) override;

 private:
  // What has been learnt of the runtime so far.
  struct Probe {
    std::uint64_t epoch;
    Backend found;
    bool incomplete = false;  // Some question got no answer.
  };

  void connect();
  [[nodiscard]] std::optional<std::string> choose_socket();
  void ask_cri();
  void ask_version(Probe probe);
  void ask_leases(Probe probe);
  void ask_name(Probe probe);
  void ask_crio(Probe probe, std::string version);
  [[nodiscard]] bool may_go_on(Probe& probe, const rpc::Status& status);
  void publish(Probe probe);
  void set_hung(bool hung);
  void end_health_check();

  boost::asio::io_context& io_;
  Client& client_;
  Containerd containerd_{client_};
  Timer timer_;
  std::vector<std::string> sockets_;
  std::size_t next_socket_ = 0;
  std::string own_socket_;
  bool wants_progress_;
  bool crio_stages_blobs_ = false;  // As far as its configuration tells.
  std::function<void()> changed_;
  Backend backend_;
  std::string known_socket_;  // Of the runtime that backend_ describes.
  std::uint64_t epoch_ = 0;
  bool outage_logged_ = false;
  std::map<std::uint64_t, std::function<void()>> awaiting_runtime_;  // In order of arrival.
  std::uint64_t waits_begun_ = 0;
  bool checking_health_ = false;
  std::vector<std::function<void()>> awaiting_health_check_;
};

}  // namespace pulld::runtime

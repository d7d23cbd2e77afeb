#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "kubeconfig.hpp"

namespace pulld::watch {

using WallTime = std::chrono::system_clock::time_point;

struct ExecCredential {
  ClientIdentity identity;
  WallTime expiry = WallTime::max();
};

Result<ExecCredential> parse_exec_credential(std::string_view output, std::string_view api_version);

// Runs a kubeconfig's exec plugin, and keeps its answer until that expires or is refused.
class ExecCredentials {
 public:
  using Done = std::function<void(const Result<ExecCredential>&)>;

  explicit ExecCredentials(boost::asio::io_context& io) : io_{io} {}

  // Callers that come together share one run.
  void get(const ExecConfig& config, Done done);
  void refused(const ClientIdentity& identity);

 private:
  void finish(const Result<std::string>& output);

  boost::asio::io_context& io_;
  ExecConfig config_;
  std::optional<ExecCredential> kept_;
  std::unique_ptr<PluginRun> run_;
  std::vector<Done> waiting_;
};

}  // namespace pulld::watch

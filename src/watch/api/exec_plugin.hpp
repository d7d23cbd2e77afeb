#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "exec_credential.hpp"

namespace pulld::watch {

// Runs a kubeconfig's exec plugin, and keeps its answer until that expires or is refused.
class ExecPlugin {
 public:
  using Done = std::function<void(const Result<ExecCredential>&)>;

  explicit ExecPlugin(boost::asio::io_context& io) : io_{io} {}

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

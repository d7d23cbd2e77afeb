#include "exec_plugin.hpp"

#include <utility>

namespace pulld::watch {

void ExecPlugin::get(const ExecConfig& config, Done done) {
  if (kept_ && config == config_ && WallTime::clock::now() < kept_->expiry) {
    done(*kept_);
    return;
  }
  waiting_.push_back(std::move(done));
  if (run_) return;
  kept_.reset();
  config_ = config;
  run_ = std::make_unique<PluginRun>(io_, config.command, "",
                                     [this](const Result<std::string>& output) { finish(output); });
}

void ExecPlugin::refused(const ClientIdentity& identity) {
  // A refusal of an older credential says nothing of the present one.
  if (kept_ && kept_->identity.token == identity.token && kept_->identity.key == identity.key) {
    kept_.reset();
  }
}

void ExecPlugin::finish(const Result<std::string>& output) {
  run_.reset();
  Result<ExecCredential> credential =
      output ? parse_exec_credential(*output, config_.api_version) : output.failure();
  if (credential) {
    kept_ = *credential;
  } else if (output) {
    credential = Failure{"the output of " + config_.command.program +
                         " is of no use: " + credential.problem()};
  }
  for (const Done& done : std::exchange(waiting_, {})) done(credential);
}

}  // namespace pulld::watch

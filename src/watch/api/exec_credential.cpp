#include "exec_credential.hpp"

#include <absl/time/time.h>

#include <utility>

#include "../document.hpp"

namespace pulld::watch {

Result<ExecCredential> parse_exec_credential(std::string_view output,
                                             std::string_view api_version) {
  const Json json = parse_json(output);
  if (!json.problem.empty()) return Failure{json.problem};
  if (json.root.text_of("kind") != "ExecCredential" ||
      json.root.text_of("apiVersion") != api_version) {
    return Failure{"it is no ExecCredential of " + std::string{api_version}};
  }
  const Node& status = child(json.root, "status");
  ExecCredential credential{.identity = {.token = text_at(status, "token"),
                                         .certificate = text_at(status, "clientCertificateData"),
                                         .key = text_at(status, "clientKeyData")}};
  const ClientIdentity& identity = credential.identity;
  if (identity.certificate.empty() != identity.key.empty() ||
      (identity.token.empty() && identity.key.empty()) || !is_valid_token(identity.token)) {
    return Failure{"it has neither a valid token nor a certificate with its key"};
  }
  if (const std::string stamp = text_at(status, "expirationTimestamp"); !stamp.empty()) {
    absl::Time expiry;
    if (!absl::ParseTime(absl::RFC3339_full, stamp, &expiry, nullptr)) {
      return Failure{"its expirationTimestamp is not a time"};
    }
    credential.expiry = absl::ToChronoTime(expiry);
  }
  return credential;
}

void ExecCredentials::get(const ExecConfig& config, Done done) {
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

void ExecCredentials::refused(const ClientIdentity& identity) {
  // A refusal of an older credential says nothing of the present one.
  if (kept_ && kept_->identity.token == identity.token && kept_->identity.key == identity.key) {
    kept_.reset();
  }
}

void ExecCredentials::finish(const Result<std::string>& output) {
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

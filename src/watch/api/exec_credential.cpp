#include "exec_credential.hpp"

#include <absl/time/time.h>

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

}  // namespace pulld::watch

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "../plugin.hpp"
#include "../result.hpp"
#include "url.hpp"

namespace pulld::watch {

struct ClientIdentity {
  std::string token;
  std::string certificate;  // PEM, as the key is. Each may hold the other too.
  std::string key;
};

struct ExecConfig {
  PluginCommand command;  // Its environment has KUBERNETES_EXEC_INFO.
  std::string api_version;

  bool operator==(const ExecConfig&) const = default;
};

// The current context of a kubeconfig, with the contents of the files that it names.
struct Kubeconfig {
  Url server;
  std::string proxy_url;
  std::string tls_server_name;
  std::string authority;  // PEM. Empty trusts the system's authorities.
  bool skip_verification = false;
  ClientIdentity identity;
  std::optional<ExecConfig> exec;  // Only if the file has no credentials of its own.
};

using FileReader = std::function<Result<std::string>(const std::string& path)>;

Result<Kubeconfig> load_kubeconfig(const std::string& path, const FileReader& read);

// Whether an HTTP header can carry it.
bool is_valid_token(std::string_view token);

}  // namespace pulld::watch

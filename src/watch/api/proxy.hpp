#pragma once

#include <optional>
#include <string>

#include "../result.hpp"
#include "url.hpp"

namespace pulld::watch {

struct ProxyVariables {
  std::string https_proxy;
  std::string http_proxy;
  std::string no_proxy;

  static ProxyVariables from_environment();
};

// The proxy that a Go program would use, if any. The kubeconfig's proxy-url beats the variables.
Result<std::optional<Url>> choose_proxy(const Url& server, const std::string& proxy_url,
                                        const ProxyVariables& variables);

}  // namespace pulld::watch

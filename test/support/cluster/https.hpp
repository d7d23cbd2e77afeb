#pragma once

#include <string>

#include "support/net.hpp"

namespace pulld::test {

struct HttpsRequest {
  std::string method = "GET";
  std::string target;
  std::string content_type = "application/json";
  std::string body;
};

// Sends one request on a connection of its own. It does not check the server's certificate, so it
// is only for a server that the test has started in its own network namespace.
HttpResponse https_exchange(int loopback_port, const std::string& bearer_token,
                            const HttpsRequest& request);

}  // namespace pulld::test

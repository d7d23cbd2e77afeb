#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "certificates.hpp"
#include "support/net.hpp"

namespace pulld::test {

class ApiConnection;

// A request, and the means to answer it.
struct Exchange {
  std::string line;                            // "GET /api/v1/pods?..."
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string body;
  std::string client;  // The common name of its certificate.
  std::shared_ptr<ApiConnection> connection;

  void reply(int status, const std::string& content = "{}") const;
  void begin_stream() const;
  void stream(const std::string& bytes) const;
  void end_stream() const;
  void hang_up() const;
};

// An HTTPS server on loopback that does nothing unless the test waits on it, and answers nothing by
// itself. It is also a proxy, with or without TLS, whose every tunnel leads to itself.
class FakeApiServer {
 public:
  FakeApiServer();

  [[nodiscard]] const Certificate& authority() const { return authority_; }
  [[nodiscard]] int port() const { return port_of(listener_); }

  Exchange next();
  // Gives nothing unless a request has begun to arrive.
  std::optional<Exchange> poll();

  // The CONNECT requests so far.
  [[nodiscard]] const std::vector<Exchange>& tunnels() const { return tunnels_; }

 private:
  Certificate authority_{"authority"};
  std::shared_ptr<SSL_CTX> tls_;
  Descriptor listener_ = listen_tcp();
  std::vector<std::shared_ptr<ApiConnection>> connections_;
  std::vector<Exchange> tunnels_;
};

}  // namespace pulld::test

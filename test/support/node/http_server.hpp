#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "pulld/base/units.hpp"
#include "support/descriptor.hpp"

namespace pulld::test {

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query.
  std::string range;
  std::string authorization;
};

// The server's end of one connection. Each call returns false once the connection is gone.
class HttpPeer {
 public:
  explicit HttpPeer(Descriptor socket) : socket_{std::move(socket)} {}

  std::optional<HttpRequest> read_request();
  // Each of `headers` ends in CRLF.
  bool send_head(int status, std::size_t content_length = 0, const std::string& headers = {});
  bool send(std::string_view bytes);
  bool sleep(Duration duration);
  // Ends the connection with a TCP reset.
  bool reset();
  void hang_up();

 private:
  bool read_more();

  Descriptor socket_;
  std::string unread_;
};

// An HTTP/1.1 server on a free loopback port. Each connection has a thread, so a handler may
// take its time; it returns whether the connection can take another request.
class HttpServer {
 public:
  using Handler = std::function<bool(const HttpRequest&, HttpPeer&)>;

  explicit HttpServer(Handler handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  [[nodiscard]] int port() const { return port_; }

 private:
  struct Connection;
  void accept_all();

  Handler handler_;
  Descriptor listener_;
  int port_ = 0;
  std::thread acceptor_;
};

}  // namespace pulld::test

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pulld/config/settings.hpp"

namespace boost::asio {
class io_context;
}

namespace pulld::server {

// Serves /metrics, /healthz and /readyz on the event loop, so an answer proves that it runs.
class HttpServer {
 public:
  struct Pages {
    std::function<std::string()> metrics;
    std::function<bool()> runtime_reachable;  // Decides /readyz.
    // Calls back when the two above are up to date about the runtime.
    std::function<void(std::function<void()>)> refresh;
  };

  HttpServer(boost::asio::io_context& loop, Pages pages);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // Listens on `address`, unless it does already. An address that cannot be bound is logged
  // and retried. No address closes the port and every connection, leaving no work on the loop.
  void listen(const std::optional<config::HostPort>& address);

 private:
  class Listener;

  boost::asio::io_context& loop_;
  Pages pages_;
  std::shared_ptr<Listener> listener_;
};

}  // namespace pulld::server

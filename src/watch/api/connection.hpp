#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "http.hpp"
#include "pulld/runtime/timer.hpp"
#include "transport.hpp"

namespace pulld::watch {

struct Route {
  Url server;
  std::optional<Url> proxy;
  TlsSettings tls;
};

// One HTTP connection, with one request at a time. It keeps itself alive while that runs.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  // The problem is empty on success. After any other, the connection is closed.
  using Done = std::function<void(const std::string& problem)>;

  explicit Connection(boost::asio::io_context& io) : io_{io}, deadline_{io} {}

  void open(const Route& route, Done done);
  void exchange(const HttpRequest& request, Duration time_limit, ResponseParser::Handlers handlers,
                Done done);
  // Ends the exchange with this problem. Its handlers may call this.
  void abort(const std::string& problem);

  bool reusable() const { return reusable_; }

 private:
  using Next = std::function<void()>;

  void begin(Duration time_limit, Done done);
  void finish(const std::string& problem);
  void open_layer(std::unique_ptr<Transport> layer, Next next);
  void secure(bool wanted, const TlsSettings& settings, Next next);
  void tunnel(const Route& route, Next next);
  void send(const HttpRequest& request, ResponseParser::Handlers handlers, Next next);
  void write(Next next);
  void read(Next next);

  boost::asio::io_context& io_;
  runtime::Timer deadline_;
  std::vector<std::unique_ptr<Transport>> layers_;  // TCP is the first.
  Done done_;
  std::string abort_reason_;
  std::string unsent_;
  std::optional<ResponseParser> parser_;
  std::array<char, 16'384> received_{};
  bool reusable_ = false;
};

}  // namespace pulld::watch

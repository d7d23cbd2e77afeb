#include "pulld/server/http_server.hpp"

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <deque>
#include <utility>

#include "pulld/base/limits.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
namespace log = telemetry::log;
using asio::ip::tcp;
using boost::system::error_code;
using Response = http::response<http::string_body>;

constexpr Duration first_retry = std::chrono::milliseconds{250};
constexpr Duration slowest_retry = std::chrono::seconds{15};

Response plain_text(http::status status, std::string body) {
  Response response{status, 11, std::move(body)};
  response.set(http::field::content_type, "text/plain; charset=utf-8");
  response.keep_alive(false);
  response.prepare_payload();
  return response;
}

std::string_view path_of(const http::request_header<>& request) {
  const std::string_view target = request.target();
  return target.substr(0, target.find('?'));
}

Response page(std::string_view path, const HttpServer::Pages& pages) {
  if (path == "/metrics") {
    Response response = plain_text(http::status::ok, pages.metrics());
    response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    return response;
  }
  if (path == "/readyz" && !pages.runtime_reachable()) {
    return plain_text(http::status::service_unavailable, "the container runtime is unreachable\n");
  }
  if (path == "/readyz" || path == "/healthz") return plain_text(http::status::ok, "ok\n");
  return plain_text(http::status::not_found, "try /metrics, /healthz or /readyz\n");
}

Response answer(const http::request_header<>& request, const HttpServer::Pages& pages) {
  if (request.method() != http::verb::get && request.method() != http::verb::head) {
    Response response = plain_text(http::status::method_not_allowed, "this server is read-only\n");
    response.set(http::field::allow, "GET, HEAD");
    return response;
  }
  Response response = page(path_of(request), pages);
  if (request.method() == http::verb::head) response.body().clear();
  return response;
}

Response refusal(error_code error) {
  if (error == http::error::header_limit || error == http::error::buffer_overflow) {
    return plain_text(http::status::request_header_fields_too_large, "the request is too large\n");
  }
  return plain_text(http::status::bad_request, "the request is not valid HTTP\n");
}

// One connection: one request and its response, under one deadline.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(tcp::socket socket, HttpServer::Pages pages)
      : socket_{std::move(socket)}, deadline_{socket_.get_executor()}, pages_{std::move(pages)} {
    parser_.header_limit(limits::http_request_bytes);
  }

  void start() {
    deadline_.expires_after(limits::http_exchange_time);
    deadline_.async_wait([weak = weak_from_this()](error_code /*error*/) {
      if (const auto self = weak.lock()) self->close();
    });
    http::async_read_header(socket_, buffer_, parser_,
                            [self = shared_from_this()](error_code error, std::size_t /*size*/) {
                              self->respond(error);
                            });
  }

  void close() {
    error_code ignored;
    socket_.close(ignored);
  }

 private:
  void respond(error_code read_error) {
    if (!socket_.is_open() || read_error == http::error::end_of_stream) return;
    if (read_error) return write(refusal(read_error));
    const std::string_view path = path_of(parser_.get());
    if (path != "/metrics" && path != "/readyz") return write(answer(parser_.get(), pages_));
    pages_.refresh([self = shared_from_this()] {
      if (self->socket_.is_open()) self->write(answer(self->parser_.get(), self->pages_));
    });
  }

  void write(Response response) {
    response_ = std::move(response);
    http::async_write(socket_, response_,
                      [self = shared_from_this()](error_code error, std::size_t /*size*/) {
                        if (!error) self->socket_.shutdown(tcp::socket::shutdown_send, error);
                        if (!error) self->drain();
                      });
  }

  // Closing with input unread would reset the connection, and the client could lose the response.
  void drain() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(buffer_.max_size()),
                            [self = shared_from_this()](error_code error, std::size_t size) {
                              self->drained_ += size;
                              if (!error && self->drained_ < mebibyte) self->drain();
                            });
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  HttpServer::Pages pages_;
  boost::beast::flat_static_buffer<limits::http_request_bytes> buffer_;
  http::request_parser<http::empty_body> parser_;
  Response response_;
  std::size_t drained_ = 0;
};

error_code open_port(tcp::acceptor& acceptor, const config::HostPort& address) {
  error_code error;
  const bool everywhere = address.host.empty();
  auto host = asio::ip::make_address(everywhere ? "::" : address.host, error);
  if (!error) acceptor.open(host.is_v6() ? tcp::v6() : tcp::v4(), error);
  if (error && everywhere) {  // The kernel has no IPv6.
    host = asio::ip::address_v4::any();
    acceptor.open(tcp::v4(), error);
  }
  if (!error && host.is_v6()) acceptor.set_option(asio::ip::v6_only{false}, error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address{true}, error);
  if (!error) acceptor.bind({host, static_cast<asio::ip::port_type>(address.port)}, error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  return error;
}

}  // namespace

// Serves one address, from start() to stop().
class HttpServer::Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(asio::io_context& loop, config::HostPort address, Pages pages)
      : address_{std::move(address)}, pages_{std::move(pages)}, acceptor_{loop}, retry_{loop} {}

  [[nodiscard]] const config::HostPort& address() const { return address_; }

  void start() {
    close_port();
    if (const error_code error = open_port(acceptor_, address_)) return retry_later(error);
    log::info("serving metrics", {{"host", address_.host}, {"port", address_.port}});
    accept();
  }

  void stop() {
    stopped_ = true;
    close_port();
    while (!exchanges_.empty()) close_oldest();
    retry_.cancel();
  }

 private:
  void accept() {
    acceptor_.async_accept([self = shared_from_this()](error_code error, tcp::socket socket) {
      if (self->stopped_) return;
      if (error) return self->retry_later(error);
      self->retry_delay_ = first_retry;
      self->serve(std::move(socket));
      self->accept();
    });
  }

  // The oldest gives way, so idle connections cannot lock a scraper out.
  void serve(tcp::socket socket) {
    std::erase_if(exchanges_, [](const auto& exchange) { return exchange.expired(); });
    if (exchanges_.size() == limits::http_connections) close_oldest();
    const auto exchange = std::make_shared<Exchange>(std::move(socket), pages_);
    exchanges_.push_back(exchange);
    exchange->start();
  }

  void retry_later(error_code cause) {
    if (retry_delay_ == first_retry) {
      log::warning("cannot serve metrics; will keep trying",
                   {{"host", address_.host}, {"port", address_.port}, {"error", cause.message()}});
    }
    retry_.expires_after(retry_delay_);
    retry_delay_ = std::min(2 * retry_delay_, slowest_retry);
    retry_.async_wait([self = shared_from_this()](error_code /*error*/) {
      if (!self->stopped_) self->start();
    });
  }

  void close_port() {
    error_code ignored;
    acceptor_.close(ignored);
  }

  void close_oldest() {
    if (const auto exchange = exchanges_.front().lock()) exchange->close();
    exchanges_.pop_front();
  }

  config::HostPort address_;
  Pages pages_;
  tcp::acceptor acceptor_;
  asio::steady_timer retry_;
  Duration retry_delay_ = first_retry;
  std::deque<std::weak_ptr<Exchange>> exchanges_;  // Oldest first.
  bool stopped_ = false;
};

HttpServer::HttpServer(asio::io_context& loop, Pages pages)
    : loop_{loop}, pages_{std::move(pages)} {}

HttpServer::~HttpServer() {
  if (listener_) listener_->stop();
}

void HttpServer::listen(const std::optional<config::HostPort>& address) {
  if (listener_ && listener_->address() == address) return;
  if (listener_) std::exchange(listener_, nullptr)->stop();
  if (!address) return;
  listener_ = std::make_shared<Listener>(loop_, *address, pages_);
  listener_->start();
}

}  // namespace pulld::server

#include "support/node/http_server.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <list>

#include "support/net.hpp"

namespace pulld::test {

namespace http = boost::beast::http;

bool HttpPeer::read_more() {
  std::array<char, 4 * kibibyte> block{};
  const ssize_t size = ::read(socket_.get(), block.data(), block.size());
  // A client may try TLS first, and turns to plain HTTP if it gets an answer in that.
  constexpr char tls_handshake = 0x16;
  if (size <= 0) return false;
  if (unread_.empty() && block[0] == tls_handshake) {
    send_head(400, 0, "");
    return false;
  }
  unread_.append(block.data(), size);
  return true;
}

std::optional<HttpRequest> HttpPeer::read_request() {
  http::request_parser<http::string_body> parser;
  parser.eager(true);
  while (!parser.is_done()) {
    boost::beast::error_code error = http::error::need_more;
    if (!unread_.empty()) unread_.erase(0, parser.put(boost::asio::buffer(unread_), error));
    if (error && (error != http::error::need_more || !read_more())) return {};
  }
  const auto& request = parser.get();
  return HttpRequest{.method = request.method_string(),
                     .path = request.target().substr(0, request.target().find('?')),
                     .range = request[http::field::range],
                     .authorization = request[http::field::authorization]};
}

bool HttpPeer::send_head(int status, std::size_t content_length, const std::string& headers) {
  const std::string reason = http::obsolete_reason(http::int_to_status(status));
  return send(fmt::format("HTTP/1.1 {} {}\r\nContent-Length: {}\r\n{}\r\n", status, reason,
                          content_length, headers));
}

bool HttpPeer::send(std::string_view bytes) {
  return send_all(socket_, bytes);
}

bool HttpPeer::sleep(Duration duration) {
  const auto nanoseconds = std::max(std::chrono::nanoseconds{duration}.count(), std::int64_t{0});
  const timespec limit{.tv_sec = nanoseconds / std::nano::den,
                       .tv_nsec = nanoseconds % std::nano::den};
  pollfd watch{.fd = socket_.get(), .events = POLLRDHUP};
  return ::ppoll(&watch, 1, &limit, nullptr) <= 0;
}

bool HttpPeer::reset() {
  // Dissolving the association sends the reset, and leaves the descriptor valid for hang_up().
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  (void)::connect(socket_.get(), &nowhere, sizeof nowhere);
  return false;
}

void HttpPeer::hang_up() {
  ::shutdown(socket_.get(), SHUT_RDWR);
}

struct HttpServer::Connection {
  Connection(Descriptor socket, const Handler& handler)
      : peer{std::move(socket)}, thread{[this, &handler] { serve(handler); }} {}
  ~Connection() {
    peer.hang_up();
    thread.join();
  }

  void serve(const Handler& handler) {
    while (const auto request = peer.read_request()) {
      if (!handler(*request, peer)) break;
    }
    peer.hang_up();
    over = true;
  }

  HttpPeer peer;
  std::atomic<bool> over = false;
  std::thread thread;
};

HttpServer::HttpServer(Handler handler)
    : handler_{std::move(handler)},
      listener_{listen_tcp()},
      port_{port_of(listener_)},
      acceptor_{[this] { accept_all(); }} {}

HttpServer::~HttpServer() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
}

void HttpServer::accept_all() {
  std::list<Connection> connections;
  for (;;) {
    Descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (!socket && errno == EINVAL) return;  // The listener was shut down.
    connections.remove_if([](const Connection& connection) { return connection.over.load(); });
    if (socket) connections.emplace_back(std::move(socket), handler_);
  }
}

}  // namespace pulld::test

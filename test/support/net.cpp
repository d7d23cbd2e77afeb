#include "support/net.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdint>

#include "support/wait.hpp"

namespace pulld::test {
namespace {

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(port)),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

sockaddr_un unix_address(const Path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.native().copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Descriptor stream_socket(int family) {
  return Descriptor{checked(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
}

template <class Address>
Descriptor connect_to(int family, const Address& address) {
  Descriptor connection = stream_socket(family);
  const timeval limit{.tv_sec = static_cast<time_t>(to_seconds(patience))};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    ::setsockopt(connection.get(), SOL_SOCKET, option, &limit, sizeof limit);
  }
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (::connect(connection.get(), generic, sizeof address) != 0) return Descriptor{};
  return connection;
}

}  // namespace

Descriptor listen_tcp() {
  Descriptor listener = stream_socket(AF_INET);
  const int on = 1;
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address = loopback(0);
  checked(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "bind");
  checked(::listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

Descriptor listen_unix(const Path& socket) {
  Descriptor listener = stream_socket(AF_UNIX);
  const sockaddr_un address = unix_address(socket);
  checked(::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "bind " + socket.string());
  checked(::listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

int port_of(const Descriptor& listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  checked(::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size),
          "getsockname");
  return ntohs(address.sin_port);
}

int free_port() {
  return port_of(listen_tcp());
}

Descriptor connect_tcp(int loopback_port) {
  return connect_to(AF_INET, loopback(loopback_port));
}

Descriptor connect_unix(const Path& socket) {
  return connect_to(AF_UNIX, unix_address(socket));
}

bool send_all(const Descriptor& connection, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

std::string receive_all(const Descriptor& connection) {
  std::string bytes;
  std::array<char, 16 * kibibyte> block{};
  for (ssize_t size = 0; (size = ::read(connection.get(), block.data(), block.size())) > 0;) {
    bytes.append(block.data(), size);
  }
  return bytes;
}

HttpResponse parse_http_response(const std::string& response) {
  const auto blank_line = response.find("\r\n\r\n");
  if (!response.starts_with("HTTP/") || blank_line == std::string::npos) return {};
  return {.status = std::stoi(response.substr(response.find(' '), 4)),
          .headers = response.substr(0, blank_line + 2),
          .body = response.substr(blank_line + 4)};
}

HttpResponse http_get(int loopback_port, std::string_view target) {
  // HTTP/1.0 rules out chunks, so the body is whatever follows the headers.
  const std::string request = "GET " + std::string{target} + " HTTP/1.0\r\nHost: localhost\r\n\r\n";
  const Descriptor connection = connect_tcp(loopback_port);
  if (!connection || !send_all(connection, request)) return {};
  return parse_http_response(receive_all(connection));
}

}  // namespace pulld::test

#pragma once

#include <string>
#include <string_view>

#include "support/descriptor.hpp"
#include "support/files.hpp"

namespace pulld::test {

// Listens on a free loopback port.
Descriptor listen_tcp();
int port_of(const Descriptor& listener);

Descriptor listen_unix(const Path& socket);

// A loopback TCP port that nothing listened on a moment ago.
int free_port();

// Both give an empty Descriptor if nothing listens. Reads and writes give up after `patience`.
Descriptor connect_tcp(int loopback_port);
Descriptor connect_unix(const Path& socket);

// False if the peer hung up first.
bool send_all(const Descriptor& connection, std::string_view bytes);
// Reads until the peer hangs up.
std::string receive_all(const Descriptor& connection);

struct HttpResponse {
  int status = 0;  // 0 if nothing answered.
  std::string headers;
  std::string body;
};

// Of all that a server sent, without chunks.
HttpResponse parse_http_response(const std::string& response);

// `target` is a path with its query, already escaped.
HttpResponse http_get(int loopback_port, std::string_view target);

}  // namespace pulld::test

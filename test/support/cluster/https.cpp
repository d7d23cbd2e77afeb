#include "support/cluster/https.hpp"

#include <fmt/core.h>
#include <openssl/ssl.h>

#include <array>
#include <csignal>
#include <memory>

#include "pulld/base/units.hpp"

namespace pulld::test {

HttpResponse https_exchange(int loopback_port, const std::string& bearer_token,
                            const HttpsRequest& request) {
  // OpenSSL writes without MSG_NOSIGNAL.
  (void)std::signal(SIGPIPE, SIG_IGN);
  const Descriptor connection = connect_tcp(loopback_port);
  if (!connection) return {};
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context{SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free};
  const std::unique_ptr<SSL, decltype(&SSL_free)> tls{SSL_new(context.get()), SSL_free};
  SSL_set_fd(tls.get(), connection.get());

  // HTTP/1.0 rules out chunks, so the body is whatever follows the headers.
  const std::string sent = fmt::format(
      "{} {} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Type: {}\r\n"
      "Content-Length: {}\r\n\r\n{}",
      request.method, request.target, bearer_token, request.content_type, request.body.size(),
      request.body);
  std::size_t size = 0;
  if (SSL_connect(tls.get()) != 1 ||
      SSL_write_ex(tls.get(), sent.data(), sent.size(), &size) != 1) {
    return {};
  }
  std::string received;
  std::array<char, 16 * kibibyte> block{};
  while (SSL_read_ex(tls.get(), block.data(), block.size(), &size) == 1) {
    received.append(block.data(), size);
  }
  return parse_http_response(received);
}

}  // namespace pulld::test

#include "fake_api_server.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "support/wait.hpp"

namespace pulld::test {

class ApiConnection {
 public:
  explicit ApiConnection(int socket) : socket_{socket}, top_{BIO_new_socket(socket, BIO_NOCLOSE)} {
    const timeval limit{.tv_sec = static_cast<time_t>(to_seconds(patience))};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
      ::setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit);
    }
  }
  ApiConnection(const ApiConnection&) = delete;
  ApiConnection& operator=(const ApiConnection&) = delete;
  ~ApiConnection() { BIO_free_all(top_); }

  [[nodiscard]] int socket() const { return socket_.get(); }

  [[nodiscard]] bool begins_with_tls() const {
    constexpr char handshake_record = 0x16;
    char first = 0;
    return ::recv(socket(), &first, 1, MSG_PEEK) == 1 && first == handshake_record;
  }

  void start_tls(SSL_CTX* context) { top_ = BIO_push(BIO_new_ssl(context, 0), top_); }

  void write(const std::string& bytes) {
    BIO_write(top_, bytes.data(), static_cast<int>(bytes.size()));
  }

  std::optional<Exchange> read_request() {
    const std::string first = read_line();
    if (first.empty()) return std::nullopt;
    Exchange exchange{.line = first.substr(0, first.rfind(' ')), .client = client_name()};
    for (std::string line = read_line(); !line.empty(); line = read_line()) {
      const std::size_t colon = line.find(": ");
      exchange.headers[absl::AsciiStrToLower(line.substr(0, colon))] = line.substr(colon + 2);
    }
    const std::size_t size = std::stoul("0" + exchange.headers["content-length"]);
    for (char c = 0; exchange.body.size() < size && BIO_read(top_, &c, 1) == 1;) exchange.body += c;
    return exchange;
  }

 private:
  std::string read_line() {
    std::string line;
    for (char c = 0; BIO_read(top_, &c, 1) == 1 && c != '\n';) {
      if (c != '\r') line += c;
    }
    return line;
  }

  std::string client_name() {
    SSL* session = nullptr;
    BIO_get_ssl(top_, &session);
    std::array<char, 256> name{};
    if (X509* peer = session == nullptr ? nullptr : SSL_get0_peer_certificate(session)) {
      X509_NAME_get_text_by_NID(X509_get_subject_name(peer), NID_commonName, name.data(),
                                name.size());
    }
    return name.data();
  }

  Descriptor socket_;
  BIO* top_;
};

void Exchange::reply(int status, const std::string& content) const {
  connection->write(fmt::format("HTTP/1.1 {} Status\r\nContent-Length: {}\r\n\r\n{}", status,
                                content.size(), content));
}

void Exchange::begin_stream() const {
  connection->write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
}

void Exchange::stream(const std::string& bytes) const {
  connection->write(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes));
}

void Exchange::end_stream() const {
  stream("");
}

void Exchange::hang_up() const {
  ::shutdown(connection->socket(), SHUT_RDWR);
}

FakeApiServer::FakeApiServer() : tls_{SSL_CTX_new(TLS_server_method()), SSL_CTX_free} {
  // OpenSSL writes without MSG_NOSIGNAL.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  const Certificate own{"server", &authority_, "IP:127.0.0.1,DNS:api.invalid"};
  SSL_CTX_use_certificate(tls_.get(), own.x509.get());
  SSL_CTX_use_PrivateKey(tls_.get(), own.key.get());
  X509_STORE_add_cert(SSL_CTX_get_cert_store(tls_.get()), authority_.x509.get());
  SSL_CTX_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
}

Exchange FakeApiServer::next() {
  std::optional<Exchange> exchange;
  wait_for("a request to the API server", [&] { return (exchange = poll()).has_value(); });
  return *exchange;
}

std::optional<Exchange> FakeApiServer::poll() {
  const auto readable = [](int socket) {
    pollfd wanted{.fd = socket, .events = POLLIN};
    return ::poll(&wanted, 1, 0) == 1;
  };
  if (readable(listener_.get())) {
    const int socket =
        checked(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept");
    ApiConnection& fresh = *connections_.emplace_back(std::make_shared<ApiConnection>(socket));
    if (fresh.begins_with_tls()) fresh.start_tls(tls_.get());
  }
  for (auto connection = connections_.begin(); connection != connections_.end(); ++connection) {
    if (!readable((*connection)->socket())) continue;
    std::optional<Exchange> exchange = (*connection)->read_request();
    if (!exchange) {
      connections_.erase(connection);
      break;
    }
    exchange->connection = *connection;
    if (!exchange->line.starts_with("CONNECT ")) return exchange;
    tunnels_.push_back(*exchange);
    (*connection)->write("HTTP/1.1 200 Connected\r\n\r\n");
    (*connection)->start_tls(tls_.get());
  }
  return std::nullopt;
}

}  // namespace pulld::test

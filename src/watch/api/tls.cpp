#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <utility>

#include "transport.hpp"

namespace pulld::watch {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using boost::system::error_code;

// A Transport in the shape that Asio's TLS expects.
class LowerLayer {
 public:
  using executor_type = asio::io_context::executor_type;
  using lowest_layer_type = LowerLayer;

  LowerLayer(asio::io_context& io, Transport& transport) : io_{io}, transport_{transport} {}

  executor_type get_executor() { return io_.get_executor(); }
  LowerLayer& lowest_layer() { return *this; }
  Transport& transport() { return transport_; }

  template <class Handler>
  void async_read_some(asio::mutable_buffer buffer, Handler handler) {
    transport_.read_some({static_cast<char*>(buffer.data()), buffer.size()},
                         copyable(std::move(handler)));
  }

  template <class Handler>
  void async_write_some(asio::const_buffer bytes, Handler handler) {
    transport_.write_some({static_cast<const char*>(bytes.data()), bytes.size()},
                          copyable(std::move(handler)));
  }

 private:
  template <class Handler>
  static Transport::Transferred copyable(Handler handler) {
    return [shared = std::make_shared<Handler>(std::move(handler))](
               error_code error, std::size_t bytes) { (*shared)(error, bytes); };
  }

  asio::io_context& io_;
  Transport& transport_;
};

class Tls final : public Transport {
 public:
  Tls(LowerLayer lower, ssl::context context, const std::string& server_name)
      : server_name_{server_name}, context_{std::move(context)}, stream_{lower, context_} {
    SSL* session = stream_.native_handle();
    X509_VERIFY_PARAM* checks = SSL_get0_param(session);
    // As in Go: any given certificate is an anchor, and only alternative names count.
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(
        checks, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (address_bytes(server_name).empty()) {
      SSL_set_tlsext_host_name(session, server_name.c_str());
      checks_name_ = X509_VERIFY_PARAM_set1_host(checks, server_name.c_str(), 0) == 1;
    } else {
      checks_name_ = X509_VERIFY_PARAM_set1_ip_asc(checks, server_name.c_str()) == 1;
    }
  }

  bool checks_name() const { return checks_name_; }

  void open(Opened done) override {
    stream_.async_handshake(ssl::stream_base::client,
                            [this, done = std::move(done)](error_code error) {
                              done(error ? handshake_problem(error) : "");
                            });
  }

  void read_some(std::span<char> buffer, Transferred done) override {
    stream_.async_read_some(asio::buffer(buffer.data(), buffer.size()), std::move(done));
  }

  void write_some(std::span<const char> bytes, Transferred done) override {
    stream_.async_write_some(asio::buffer(bytes.data(), bytes.size()), std::move(done));
  }

  void close() override { stream_.next_layer().transport().close(); }

 private:
  std::string handshake_problem(error_code error) {
    const long verdict = SSL_get_verify_result(stream_.native_handle());
    if (verdict == X509_V_OK) return "TLS with " + server_name_ + " failed: " + error.message();
    return "the certificate of " + server_name_ +
           " is not trusted: " + X509_verify_cert_error_string(verdict);
  }

  std::string server_name_;
  bool checks_name_ = false;
  ssl::context context_;
  ssl::stream<LowerLayer> stream_;
};

// Without it, OpenSSL would ask a terminal for an encrypted key's password.
int no_password(char*, int, int, void*) {
  return 0;
}

}  // namespace

Result<std::unique_ptr<Transport>> make_tls(asio::io_context& io, Transport& lower,
                                            const TlsSettings& settings) {
  ssl::context context{ssl::context::tls_client};
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_default_passwd_cb(context.native_handle(), no_password);
  context.set_verify_mode(settings.skip_verification ? ssl::verify_none : ssl::verify_peer);
  error_code error;
  if (settings.authority.empty()) {
    context.set_default_verify_paths(error);
  } else {
    context.add_certificate_authority(asio::buffer(settings.authority), error);
  }
  if (error) return Failure{"the certificate authority is not valid: " + error.message()};
  if (!settings.certificate.empty()) {
    context.use_certificate_chain(asio::buffer(settings.certificate), error);
    if (error) return Failure{"the client certificate is not valid: " + error.message()};
    context.use_private_key(asio::buffer(settings.key), ssl::context::pem, error);
    if (error) return Failure{"the client key is not valid: " + error.message()};
  }
  auto tls = std::make_unique<Tls>(LowerLayer{io, lower}, std::move(context), settings.server_name);
  if (!tls->checks_name()) return Failure{"the server's name cannot be verified"};
  return std::unique_ptr<Transport>{std::move(tls)};
}

std::string common_name(const std::string& certificate) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> text{
      BIO_new_mem_buf(certificate.data(), static_cast<int>(certificate.size())), BIO_free};
  const std::unique_ptr<X509, decltype(&X509_free)> parsed{
      PEM_read_bio_X509(text.get(), nullptr, no_password, nullptr), X509_free};
  std::array<char, 512> name{};
  if (parsed) {
    X509_NAME_get_text_by_NID(X509_get_subject_name(parsed.get()), NID_commonName, name.data(),
                              name.size());
  }
  return name.data();
}

}  // namespace pulld::watch

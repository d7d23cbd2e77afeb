#pragma once

#include <boost/system/error_code.hpp>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "../result.hpp"
#include "url.hpp"

namespace boost::asio {
class io_context;
}

namespace pulld::watch {

// A stream of bytes. TLS is one on top of another, so it also runs inside a proxy's TLS. The caller
// keeps it and the buffers alive until it is called back.
class Transport {
 public:
  using Opened = std::function<void(const std::string& problem)>;
  using Transferred = std::function<void(boost::system::error_code, std::size_t bytes)>;

  virtual ~Transport() = default;

  // Connects, or shakes hands over a lower transport that is open.
  virtual void open(Opened done) = 0;
  virtual void read_some(std::span<char> buffer, Transferred done) = 0;
  virtual void write_some(std::span<const char> bytes, Transferred done) = 0;
  // What is under way ends with an error.
  virtual void close() = 0;
};

// Keep-alive probes end it within a minute of the peer's falling silent.
std::unique_ptr<Transport> make_tcp(boost::asio::io_context& io, const Url& peer);

struct TlsSettings {
  std::string server_name;
  std::string authority;  // PEM, as the next two are. Empty trusts the system's authorities.
  std::string certificate;
  std::string key;
  bool skip_verification = false;
};

// `lower` must outlive it.
Result<std::unique_ptr<Transport>> make_tls(boost::asio::io_context& io, Transport& lower,
                                            const TlsSettings& settings);

// Of the first certificate in the PEM text, or "".
std::string common_name(const std::string& certificate);

}  // namespace pulld::watch

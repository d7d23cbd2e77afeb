#include <netinet/tcp.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <deque>
#include <utility>

#include "pulld/runtime/timer.hpp"
#include "transport.hpp"

namespace pulld::watch {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// A name may have an address that drops packets before one that answers.
constexpr Duration time_per_address = std::chrono::seconds{5};
constexpr int seconds_before_probing = 30;
constexpr int seconds_between_probes = 5;
constexpr int milliseconds_of_silence = 45'000;

class Tcp final : public Transport {
 public:
  Tcp(asio::io_context& io, Url peer)
      : peer_{std::move(peer)}, resolver_{io}, socket_{io}, deadline_{io} {}

  void open(Opened done) override {
    error_code not_numeric;
    const auto address = asio::ip::make_address(peer_.host, not_numeric);
    if (!not_numeric) {
      addresses_.emplace_back(address, peer_.port);
      connect(std::move(done));
      return;
    }
    resolver_.async_resolve(
        peer_.host, std::to_string(peer_.port),
        [this, done = std::move(done)](error_code error, const tcp::resolver::results_type& found) {
          addresses_.assign(found.begin(), found.end());
          if (addresses_.empty() || closed_) {
            done("cannot look up " + peer_.host + ": " + error.message());
          } else {
            connect(done);
          }
        });
  }

  void read_some(std::span<char> buffer, Transferred done) override {
    socket_.async_read_some(asio::buffer(buffer.data(), buffer.size()), std::move(done));
  }

  void write_some(std::span<const char> bytes, Transferred done) override {
    socket_.async_write_some(asio::buffer(bytes.data(), bytes.size()), std::move(done));
  }

  void close() override {
    closed_ = true;
    resolver_.cancel();
    close_socket();
  }

 private:
  void close_socket() {
    error_code ignored;
    socket_.close(ignored);
  }

  void connect(Opened done) {
    close_socket();
    deadline_.after(time_per_address, [this] { close_socket(); });
    socket_.async_connect(addresses_.front(), [this, done = std::move(done)](error_code error) {
      deadline_.cancel();
      addresses_.pop_front();
      if (error == asio::error::operation_aborted || (!error && !socket_.is_open())) {
        error = asio::error::timed_out;
      }
      if (!error) {
        set_options();
        done("");
      } else if (addresses_.empty() || closed_) {
        done("cannot connect to " + peer_.authority() + ": " + error.message());
      } else {
        connect(done);
      }
    });
  }

  void set_options() {
    const auto set = [this](int level, int option, int value) {
      ::setsockopt(socket_.native_handle(), level, option, &value, sizeof value);
    };
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, seconds_before_probing);
    set(IPPROTO_TCP, TCP_KEEPINTVL, seconds_between_probes);
    set(IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds_of_silence);
  }

  Url peer_;
  tcp::resolver resolver_;
  tcp::socket socket_;
  runtime::Timer deadline_;
  std::deque<tcp::endpoint> addresses_;  // Yet to be tried.
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_tcp(asio::io_context& io, const Url& peer) {
  return std::make_unique<Tcp>(io, peer);
}

}  // namespace pulld::watch

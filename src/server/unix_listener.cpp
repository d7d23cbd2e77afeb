#include "pulld/server/unix_listener.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cerrno>
#include <map>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

#include "pulld/base/limits.hpp"
#include "pulld/telemetry/log.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::server {
namespace {

namespace asio = boost::asio;
namespace log = telemetry::log;
using namespace std::chrono_literals;
using telemetry::RefusedConnection;

constexpr Duration accept_retry = 100ms;
constexpr Duration warning_interval = 1min;

std::optional<ucred> peer_of(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

}  // namespace

class UnixListener::Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(asio::io_context& loop, int socket, telemetry::Telemetry& telemetry, Adopt adopt)
      : readable_{loop, socket}, retry_{loop}, telemetry_{telemetry}, adopt_{std::move(adopt)} {}

  // One connection a turn, so that a flood of them starves nothing else on the loop.
  void wait() { readable_.async_wait(asio::posix::stream_descriptor::wait_read, accept_next()); }

  void stop() {
    if (!readable_.is_open()) return;
    readable_.release();  // The descriptor belongs to the ListeningSocket.
    retry_.cancel();
  }

 private:
  std::function<void(boost::system::error_code)> accept_next() {
    return [weak = weak_from_this()](boost::system::error_code) {
      if (const auto self = weak.lock(); self && self->readable_.is_open()) self->accept();
    };
  }

  void accept() {
    Descriptor connection{
        ::accept4(readable_.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (connection) {
      admit(std::move(connection));
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
      // Out of descriptors or memory. The socket stays readable, so waiting for that would spin.
      const std::string error = std::generic_category().message(errno);
      warn("cannot accept connections; they wait", {{"error", error}});
      retry_.expires_after(accept_retry);
      retry_.async_wait(accept_next());
      return;
    }
    wait();
  }

  void admit(Descriptor connection) {
    const std::optional<ucred> peer = peer_of(connection.get());
    if (!peer || (peer->uid != 0 && peer->uid != ::geteuid())) {
      telemetry_.connection_refused(RefusedConnection::peer_not_allowed);
      warn("refused a connection from another user",
           peer ? log::Fields{{"uid", peer->uid}, {"pid", peer->pid}} : log::Fields{});
    } else if (!adopt_(std::move(connection))) {
      telemetry_.connection_refused(RefusedConnection::too_many);
      warn("closed a connection: too many are open", {{"limit", limits::connections}});
    }
  }

  // Each warning is rate-limited, as a client may cause it in a loop.
  void warn(std::string_view message, const log::Fields& fields) {
    const Instant now = std::chrono::steady_clock::now();
    if (Instant& next = next_warning_[message]; now >= next) {
      next = now + warning_interval;
      log::warning(message, fields);
    }
  }

  asio::posix::stream_descriptor readable_;
  asio::steady_timer retry_;
  telemetry::Telemetry& telemetry_;
  Adopt adopt_;
  std::map<std::string_view, Instant> next_warning_;  // The keys are literals.
};

UnixListener::UnixListener(asio::io_context& loop, const ListeningSocket& socket,
                           telemetry::Telemetry& telemetry, Adopt adopt)
    : acceptor_{
          std::make_shared<Acceptor>(loop, socket.descriptor(), telemetry, std::move(adopt))} {}

void UnixListener::start() {
  acceptor_->wait();
}

UnixListener::~UnixListener() {
  stop();
}

void UnixListener::stop() {
  acceptor_->stop();
}

}  // namespace pulld::server

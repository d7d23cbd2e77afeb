#include "predecessor.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <csignal>
#include <map>
#include <optional>
#include <stdexcept>
#include <utility>

#include "outbox.hpp"
#include "proto/hand_over.pb.h"
#include "pulld/telemetry/log.hpp"
#include "successor.hpp"

namespace pulld::daemon {
namespace {

namespace api = hand_over::v1;
namespace log = telemetry::log;
using namespace std::chrono_literals;

// Far more than the old process may take to let go, or to stop.
constexpr Duration patience = 15s;
constexpr Duration stop_patience = 1s;
constexpr Duration claim_period = 2ms;
constexpr Duration call_again_delay = 100ms;

}  // namespace

class Predecessor::Link : public std::enable_shared_from_this<Link> {
  // The callback does not run once the link is gone.
  template <class Callback>
  auto guarded(Callback callback) {
    return [weak = weak_from_this(), callback](const auto&... arguments) {
      if (const auto self = weak.lock()) callback(arguments...);
    };
  }

 public:
  explicit Link(rpc::Poller& poller) : channel_{poller} {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() {
    if (stream_) stream_->cancel();
  }

  void open(const std::string& socket) {
    channel_.connect(socket);
    stream_ = channel_.open({.method = std::string{take_over_method}});
    stream_->start(guarded([this](bool started) {
      if (!started) return await_status();
      outbox_ = std::make_shared<Outbox>([stream = stream_](const std::string& bytes, auto done) {
        stream->write(bytes, std::move(done));
      });
      read();
    }));
  }

  void send(const api::FromNew& message) {
    if (outbox_) outbox_->send(message.SerializeAsString());
  }

  void when_forwarded(std::function<void()> done) {
    if (has_forwarded_) return done();
    awaiting_forwarded_.push_back(std::move(done));
  }

  Inheritance inheritance;
  bool is_complete = false;
  std::optional<rpc::Status> ending;

 private:
  void read() {
    stream_->read(guarded([this](const std::optional<std::string>& bytes) {
      if (!bytes) return await_status();
      if (api::FromOld message; message.ParseFromString(*bytes)) receive(message);
      read();
    }));
  }

  void receive(const api::FromOld& message) {
    auto& running = inheritance.unfinished.running;
    if (message.has_attempt()) add(message.attempt());
    if (message.has_caller() && !running.empty()) {
      running.back().callers.push_back(
          {std::make_shared<const std::string>(message.caller().request()),
           message.caller().served()});
    }
    if (message.has_state()) complete(message.state());
    if (message.has_forwarded()) note_forwarded();
    if (message.has_result()) {
      const api::Result& result = message.result();
      end_attempt(result.id(), {{static_cast<rpc::Code>(result.code()), result.message(),
                                 result.details(), result.disconnected()},
                                result.body()});
    }
  }

  void add(const api::Attempt& attempt) {
    const auto open = std::make_shared<runtime::OpenAttempt>(
        runtime::OpenAttempt::Facts{attempt.is_private(), attempt.lease(), attempt.staging_folder(),
                                    attempt.single_use_login()},
        guarded([this, id = attempt.id()] {
          api::FromNew message;
          message.set_stop_attempt(id);
          send(message);
        }));
    attempts_.emplace(attempt.id(), open);
    inheritance.unfinished.running.push_back({open});
  }

  void complete(const api::State& state) {
    for (const api::Lease& lease : state.leases()) {
      const std::chrono::nanoseconds since_epoch{lease.created_unix_nanoseconds()};
      inheritance.unfinished.leases.push_back(
          {lease.id(), std::chrono::system_clock::time_point{since_epoch}});
    }
    inheritance.unfinished.paused_for = std::chrono::milliseconds{state.paused_milliseconds()};
    inheritance.kubelets.assign(state.kubelet_pids().begin(), state.kubelet_pids().end());
    is_complete = true;
    api::FromNew message;
    message.set_received(true);
    send(message);
  }

  void note_forwarded() {
    has_forwarded_ = true;
    for (const auto& done : std::exchange(awaiting_forwarded_, {})) done();
  }

  void end_attempt(std::uint64_t id, rpc::Reply reply) {
    const auto ended = attempts_.extract(id);
    if (const auto open = ended ? ended.mapped().lock() : nullptr) open->end(std::move(reply));
  }

  // The attempts have ended with the old process's calls, and their pulls try again.
  void await_status() {
    outbox_.reset();
    while (!attempts_.empty()) {
      end_attempt(attempts_.begin()->first,
                  {.status = {.code = rpc::Code::unavailable,
                              .message = "pulld: the process that sent this attempt has ended",
                              .disconnected = true}});
    }
    note_forwarded();
    stream_->finish(guarded([this](const rpc::Status& status) { ending = status; }));
  }

  rpc::Channel channel_;
  std::shared_ptr<rpc::OutgoingStream> stream_;
  std::shared_ptr<Outbox> outbox_;
  std::map<std::uint64_t, std::weak_ptr<runtime::OpenAttempt>> attempts_;
  bool has_forwarded_ = false;
  std::vector<std::function<void()>> awaiting_forwarded_;
};

Predecessor::Predecessor(boost::asio::io_context& io, rpc::Poller& poller)
    : io_{io}, poller_{poller} {}

bool Predecessor::claim(server::ListeningSocket& socket, const bool& stopped) {
  if (socket.claim()) return true;
  log::info("taking over", {{"from_pid", socket.claimant().value_or(0)}});
  Instant give_up_at = Instant::clock::now() + patience;
  Instant stop_by;
  while (!socket.claim()) {
    // Once the old process has been asked, it lets go. This one then has to answer its calls.
    if (stopped && (!link_ || Instant::clock::now() > stop_by)) return false;
    if (!stopped) stop_by = Instant::clock::now() + stop_patience;
    if (!link_) {
      link_ = std::make_shared<Link>(poller_);
      link_->open(socket.path());
    }
    io_.run_for(claim_period);
    if (link_->ending && link_->ending->code == rpc::Code::failed_precondition) {
      throw std::runtime_error{
          fmt::format("cannot listen on {}: another pulld is already running "
                      "on it",
                      socket.path())};
    }
    if (link_->ending && !link_->is_complete) {
      link_.reset();
      io_.run_for(call_again_delay);
    }
    if (Instant::clock::now() < give_up_at) continue;
    // systemd's watchdog no longer looks after it.
    const pid_t hung = socket.claimant().value_or(0);
    log::warning("killing the old process, which does not hand over", {{"pid", hung}});
    if (hung > 0) ::kill(hung, SIGKILL);
    give_up_at += patience;
  }
  if (link_ && !link_->is_complete) link_.reset();
  return true;
}

Predecessor::Inheritance Predecessor::take_inheritance() {
  return link_ ? std::exchange(link_->inheritance, {}) : Inheritance{};
}

void Predecessor::when_forwarded(std::function<void()> done) {
  if (!link_) return done();
  link_->when_forwarded(std::move(done));
}

bool Predecessor::is_connected() const {
  return link_ && !link_->ending;
}

void Predecessor::tell_to_stop() {
  api::FromNew message;
  message.set_stopping(true);
  if (link_) link_->send(message);
}

}  // namespace pulld::daemon

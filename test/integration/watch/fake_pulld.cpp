#include "fake_pulld.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <deque>

#include "pulld/rpc/server.hpp"
#include "support/net.hpp"
#include "support/wait.hpp"

namespace pulld::test {

struct FakePulld::State {
  void take(const std::shared_ptr<rpc::IncomingCall>& incoming) {
    if (incoming->method() != "/pulld.admin.v1.Admin/Watch") {
      incoming->finish({.code = rpc::Code::unimplemented});
      return;
    }
    call = incoming;
    read();
  }

  void read() {
    call->read([this](const std::optional<std::string>& bytes) {
      if (!bytes) return;
      received.emplace_back().ParseFromString(*bytes);
      read();
    });
  }

  void run_until(std::string_view what, const std::function<bool()>& condition) {
    wait_for(what, [&] {
      const int socket = listener ? ::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC) : -1;
      if (socket >= 0) server.adopt(socket);
      io.restart();
      io.poll();
      return condition();
    });
  }

  Descriptor listener;
  boost::asio::io_context io;
  rpc::Poller poller{io};
  rpc::Server server{poller, [this](const auto& incoming) { take(incoming); }};
  std::shared_ptr<rpc::IncomingCall> call;
  std::deque<watch::v1::FromWatch> received;
};

FakePulld::FakePulld(const Path& socket) : state_{std::make_unique<State>()} {
  std::filesystem::remove(socket);
  state_->listener = listen_unix(socket);
  ::fcntl(state_->listener.get(), F_SETFL, O_NONBLOCK);
}

FakePulld::~FakePulld() {
  state_->listener = Descriptor{};
  bool stopped = false;
  state_->server.shut_down({}, [&stopped] { stopped = true; });
  state_->run_until("the fake pulld's end", [&stopped] { return stopped; });
}

watch::v1::FromWatch FakePulld::next() {
  state_->run_until("a message from pulld-watch", [this] { return !state_->received.empty(); });
  watch::v1::FromWatch message = std::move(state_->received.front());
  state_->received.pop_front();
  return message;
}

std::string FakePulld::next_text() {
  const watch::v1::FromWatch message = next();
  if (message.has_gone_uid()) return "gone " + message.gone_uid();
  if (message.has_logins()) return "logins";
  if (message.has_pod()) {
    std::string text = "pod " + message.pod().uid();
    for (const auto& image : message.pod().images()) text += ' ' + image.name();
    return text;
  }
  if (!message.state().problem().empty()) return "problem: " + message.state().problem();
  return message.state().listed() ? "listed" : "starting";
}

std::string FakePulld::await(const std::string& text) {
  std::string message = next_text();
  while (message.find(text) == std::string::npos) message = next_text();
  return message;
}

void FakePulld::send(const watch::v1::ToWatch& message) {
  bool written = false;
  state_->call->write(message.SerializeAsString(), [&written](bool) { written = true; });
  state_->run_until("a write to pulld-watch", [&written] { return written; });
}

}  // namespace pulld::test

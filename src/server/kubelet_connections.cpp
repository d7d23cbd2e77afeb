#include "kubelet_connections.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <csignal>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace pulld::server {
namespace {

using namespace std::chrono_literals;

// Each takes a descriptor. One that finds no room is taken at a later call.
constexpr std::size_t most_followed = 8;
constexpr Duration reconnect_patience = 30s;
constexpr Duration review_period = 100ms;

pid_t peer_of(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

std::string about(const std::string& process, const std::string& file) {
  try {
    return read_file("/proc/" + process + "/" + file, 64 * kibibyte);
  } catch (const std::system_error&) {
    return {};
  }
}

bool runs_in_pod(const std::string& process) {
  return about(process, "cgroup").find("kubepods") != std::string::npos;
}

bool may_be_kubelet(pid_t pid) {
  constexpr std::array<std::string_view, 6> tools{"crictl\n",  "critest\n", "ctr\n",
                                                  "nerdctl\n", "pullctl\n", "pulld\n"};
  const std::string process = std::to_string(pid);
  const std::string name = about(process, "comm");
  if (std::ranges::count(tools, name) > 0) return false;
  // A whole node may run in a pod.
  return name == "kubelet\n" || !runs_in_pod(process) || runs_in_pod("self");
}

}  // namespace

struct KubeletConnections::Socket : boost::asio::posix::stream_descriptor {
  using boost::asio::posix::stream_descriptor::stream_descriptor;
  pid_t peer = 0;
};

KubeletConnections::KubeletConnections(boost::asio::io_context& io,
                                       std::function<void(bool)> changed)
    : io_{io}, changed_{std::move(changed)}, review_timer_{io} {}

KubeletConnections::~KubeletConnections() = default;

bool KubeletConnections::wants(int descriptor) const {
  return sockets_.size() < most_followed && !sockets_.contains(descriptor);
}

bool KubeletConnections::add(int descriptor, Descriptor copy) {
  const pid_t peer = peer_of(copy.get());
  if (!may_be_kubelet(peer)) return false;
  auto socket = std::make_unique<Socket>(io_);
  socket->peer = peer;
  boost::system::error_code failed;
  socket->assign(copy.get(), failed);
  if (failed) return true;
  static_cast<void>(copy.release());
  // A hang-up counts as an error, and data does not.
  socket->async_wait(Socket::wait_error, [this, descriptor](boost::system::error_code error) {
    if (error == boost::asio::error::operation_aborted) return;
    sockets_.erase(descriptor);
    report();
  });
  sockets_.emplace(descriptor, std::move(socket));
  std::erase(expected_, peer);
  report();
  return true;
}

std::vector<pid_t> KubeletConnections::processes() const {
  std::vector<pid_t> processes = expected_;
  for (const auto& entry : sockets_) processes.push_back(entry.second->peer);
  return processes;
}

void KubeletConnections::expect(std::vector<pid_t> processes) {
  expected_ = std::move(processes);
  review_expected(Instant::clock::now() + reconnect_patience);
}

void KubeletConnections::review_expected(Instant until) {
  std::erase_if(expected_, [until](pid_t pid) {
    return Instant::clock::now() >= until || (pid > 0 && ::kill(pid, 0) != 0 && errno == ESRCH);
  });
  report();
  if (expected_.empty()) return;
  review_timer_.after(review_period, [this, until] { review_expected(until); });
}

void KubeletConnections::report() {
  const bool any = !sockets_.empty() || !expected_.empty();
  if (std::exchange(any_, any) != any) changed_(any);
}

}  // namespace pulld::server

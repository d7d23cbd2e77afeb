#include "link.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "proto/cri.pb.h"
#include "pulld/config/settings.hpp"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::runtime {
namespace {

namespace log = telemetry::log;
using namespace std::chrono_literals;

constexpr Duration reconnect_delay = 200ms;
// Longer than the channel's handshake may take, so that a time-out means a connected, slow runtime.
constexpr Duration cri_patience = 4s;
constexpr Duration containerd_patience = 2s;
constexpr Duration ask_again_delay = 5s;
constexpr Duration hang_patience = 5s;

std::vector<std::string> candidates(const config::Settings& settings) {
  if (settings.runtime_socket) return {*settings.runtime_socket};
  return {config::usual_runtime_sockets.begin(), config::usual_runtime_sockets.end()};
}

bool same_file(const std::string& one, const std::string& other) {
  struct stat first {};
  struct stat second {};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

std::string mount_point(const std::string& reply) {
  cri::ImageFsInfoResponse response;
  if (!response.ParseFromString(reply) || response.image_filesystems().empty()) return {};
  return response.image_filesystems(0).fs_id().mountpoint();
}

}  // namespace

Link::Link(boost::asio::io_context& io, Client& client, const config::Settings& settings)
    : client_{client},
      timer_{io},
      sockets_{candidates(settings)},
      own_socket_{settings.listen_socket},
      wants_progress_{settings.progress_source == config::ProgressSource::automatic},
      backend_{.socket = sockets_.front()} {}

void Link::start(std::function<void()> changed) {
  changed_ = std::move(changed);
  client_.on_timeout([this] { check_for_hang(); });
  connect();
}

void Link::lose(std::uint64_t epoch, const std::string& reason) {
  if (epoch != epoch_) return;
  ++epoch_;
  backend_.state.hung = false;
  client_.set_serving(false, backend_.socket);
  timer_.after(reconnect_delay, [this] { connect(); });
  if (!std::exchange(outage_logged_, true)) {
    log::warning("waiting for the runtime", {{"socket", backend_.socket}, {"reason", reason}});
  }
  if (std::exchange(backend_.state.reachable, false)) changed_();
}

void Link::connect() {
  const auto socket = choose_socket();
  if (!socket) {
    return lose(epoch_, same_file(backend_.socket, own_socket_) ? "that is pulld's own socket"
                                                                : "no such socket");
  }
  backend_.socket = *socket;
  client_.set_serving(false, *socket);
  client_.connect(*socket);
  ask_cri();
}

// Takes turns among those that exist, since one may be left over from a runtime that is gone.
std::optional<std::string> Link::choose_socket() {
  for (std::size_t tried = 0; tried < sockets_.size(); ++tried) {
    const std::string& socket = sockets_[next_socket_++ % sockets_.size()];
    if (access(socket.c_str(), F_OK) == 0 && !same_file(socket, own_socket_)) return socket;
  }
  return std::nullopt;
}

void Link::ask_cri() {
  auto answered = [this, epoch = epoch_](const rpc::Reply& reply) {
    Probe probe{.epoch = epoch, .found = {.state = {.reachable = true}, .socket = backend_.socket}};
    if (!may_go_on(probe, reply.status)) return;
    // Docker's containerd has CRI switched off, and may run beside the node's own runtime.
    if (reply.status.code == rpc::Code::unimplemented && sockets_.size() > 1) {
      return lose(epoch, "it does not serve CRI");
    }
    if (!backend_.state.reachable) {
      client_.when_lost([this, epoch] { lose(epoch, "the connection was closed"); });
    }
    probe.found.image_filesystem = mount_point(reply.body);
    ask_version(std::move(probe));
  };
  client_.call({.method = std::string{methods::image_fs_info}, .deadline = within(cri_patience)},
               std::string{}, std::move(answered));
}

void Link::ask_version(Probe probe) {
  auto answered = [this, probe = std::move(probe)](const rpc::Status& status,
                                                   std::string version) mutable {
    if (!may_go_on(probe, status)) return;
    probe.found.is_containerd = status.ok();
    probe.found.state.traits.may_share_permits = status.ok() && may_share_permits(version);
    probe.found.containerd_version = std::move(version);
    ask_leases(std::move(probe));
  };
  containerd_.version(within(containerd_patience), std::move(answered));
}

void Link::ask_leases(Probe probe) {
  auto answered = [this, probe = std::move(probe)](const rpc::Status& status,
                                                   const std::vector<std::string>&) mutable {
    if (!may_go_on(probe, status)) return;
    probe.found.has_leases = status.ok();
    probe.found.state.traits.shows_progress = status.ok() && wants_progress_;
    probe.found.state.traits.can_resume = probe.found.state.traits.shows_progress;
    publish(std::move(probe));
  };
  containerd_.list_leases(within(containerd_patience), std::move(answered));
}

bool Link::may_go_on(Probe& probe, const rpc::Status& status) {
  if (is_away(status)) lose(probe.epoch, status.message);
  probe.timed_out = probe.timed_out || status.code == rpc::Code::deadline_exceeded;
  return probe.epoch == epoch_;
}

// A slow runtime is used for what it is known to do, and asked again about the rest.
void Link::publish(Probe probe) {
  probe.found.state.hung = backend_.state.hung;
  if (probe.timed_out) timer_.after(ask_again_delay, [this] { ask_cri(); });
  if (probe.found == backend_) return;
  backend_ = probe.found;
  outage_logged_ = false;
  next_socket_ = 0;
  log::Fields fields{{"socket", backend_.socket},
                     {"progress", backend_.state.traits.shows_progress}};
  if (backend_.is_containerd) fields.emplace_back("containerd", backend_.containerd_version);
  log::info("connected to the runtime", fields);
  client_.set_serving(true, backend_.socket);
  changed_();
}

// Asks the cheapest question there is. Any answer will do, even that it is not implemented.
void Link::check_for_hang() {
  if (!backend_.state.reachable || std::exchange(checking_for_hang_, true)) return;
  auto answered = [this, epoch = epoch_](const rpc::Status& status, const std::string&) {
    checking_for_hang_ = false;
    if (is_away(status)) return lose(epoch, status.message);
    if (epoch != epoch_) return;
    const bool hung = status.code == rpc::Code::deadline_exceeded;
    if (hung) check_for_hang();
    if (std::exchange(backend_.state.hung, hung) == hung) return;
    if (hung) {
      log::warning("the runtime does not answer", {{"socket", backend_.socket}});
    } else {
      log::info("the runtime answers again", {{"socket", backend_.socket}});
    }
    changed_();
  };
  containerd_.version(within(hang_patience), std::move(answered));
}

}  // namespace pulld::runtime

#include "connection.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "containerd/configuration.hpp"
#include "crio/configuration.hpp"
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
constexpr Duration cri_timeout = 4s;
constexpr Duration containerd_timeout = 2s;
constexpr Duration ask_again_delay = 5s;
// Shorter than the time that pullctl and the usual scrapers wait for pulld.
constexpr Duration health_timeout = 3s;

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

// The runtime was too slow or too busy, so the reply says nothing about what it can do.
bool is_unanswered(const rpc::Status& status) {
  return status.code == rpc::Code::deadline_exceeded || status.code == rpc::Code::unavailable ||
         status.code == rpc::Code::resource_exhausted || status.code == rpc::Code::cancelled;
}

void learn_download_settings(Backend& backend) {
  scheduler::RuntimeTraits& traits = backend.state.traits;
  traits.may_share_permits = backend.is_containerd && may_share_permits(backend.containerd_version);
  const auto config = traits.may_share_permits
                          ? find_containerd_config(backend.socket, backend.containerd_version)
                          : std::nullopt;
  const auto count = [](long value) {
    return static_cast<int>(std::min<long>(value, std::numeric_limits<short>::max()));
  };
  traits.permits = config ? count(config->downloads) : 0;
  traits.unpack_permits = config && config->unpacks > 1 ? count(config->unpacks) : 0;
  traits.part_bytes = config ? config->part_bytes : 0;
  if (config && config->downloads == 0) traits.may_share_permits = false;
}

}  // namespace

Connection::Connection(boost::asio::io_context& io, Client& client,
                       const config::Settings& settings)
    : io_{io},
      client_{client},
      timer_{io},
      sockets_{candidates(settings)},
      own_socket_{settings.listen_socket},
      wants_progress_{settings.progress_source == config::ProgressSource::automatic},
      backend_{.socket = sockets_.front()} {}

void Connection::start(std::function<void()> changed) {
  changed_ = std::move(changed);
  client_.on_timeout([this] { check_health(); });
  connect();
}

void Connection::lose(std::uint64_t epoch, const std::string& reason) {
  if (epoch != epoch_) return;
  ++epoch_;
  backend_.state.hung = false;
  backend_.range_refused_by.clear();
  timer_.after(reconnect_delay, [this] { connect(); });
  if (!std::exchange(outage_logged_, true)) {
    log::warning("waiting for the runtime", {{"socket", backend_.socket}, {"reason", reason}});
  }
  if (std::exchange(backend_.state.reachable, false)) changed_();
  end_health_check();
}

rpc::Cancel Connection::when_reachable(std::function<void()> reachable) {
  awaiting_runtime_.emplace(++waits_begun_, std::move(reachable));
  return [this, number = waits_begun_] { awaiting_runtime_.erase(number); };
}

void Connection::connect() {
  const auto socket = choose_socket();
  if (!socket) {
    return lose(epoch_, same_file(backend_.socket, own_socket_) ? "that is pulld's own socket"
                                                                : "no such socket");
  }
  backend_.socket = *socket;
  channel().connect(*socket);
  ask_cri();
}

// Takes turns among those that exist, since one may be left over from a runtime that is gone.
std::optional<std::string> Connection::choose_socket() {
  for (std::size_t tried = 0; tried < sockets_.size(); ++tried) {
    const std::string& socket = sockets_[next_socket_++ % sockets_.size()];
    if (access(socket.c_str(), F_OK) == 0 && !same_file(socket, own_socket_)) return socket;
  }
  return std::nullopt;
}

// A probe starts from what is known of the runtime at this socket, and only an answer changes that.
void Connection::ask_cri() {
  auto answered = [this, epoch = epoch_](const rpc::Reply& reply) {
    Probe probe{.epoch = epoch, .found = backend_};
    if (backend_.socket != known_socket_) probe.found = {.socket = backend_.socket};
    if (!may_go_on(probe, reply.status)) return;
    // Docker's containerd has CRI switched off, and may run beside the node's own runtime.
    if (reply.status.code == rpc::Code::unimplemented && sockets_.size() > 1) {
      return lose(epoch, "it does not serve CRI");
    }
    if (!backend_.state.reachable) {
      channel().when_lost([this, epoch] { lose(epoch, "the connection was closed"); });
    }
    if (!is_unanswered(reply.status)) probe.found.image_filesystem = mount_point(reply.body);
    ask_version(std::move(probe));
  };
  client_.call({.method = std::string{methods::image_fs_info}, .deadline = within(cri_timeout)},
               std::string{}, std::move(answered));
}

void Connection::ask_version(Probe probe) {
  auto answered = [this, probe = std::move(probe)](const rpc::Status& status,
                                                   std::string version) mutable {
    if (!may_go_on(probe, status)) return;
    if (is_unanswered(status)) return ask_leases(std::move(probe));
    probe.found.is_containerd = status.ok();
    probe.found.containerd_version = std::move(version);
    learn_download_settings(probe.found);
    ask_leases(std::move(probe));
  };
  containerd_.version(within(containerd_timeout), std::move(answered));
}

void Connection::ask_leases(Probe probe) {
  auto answered = [this, probe = std::move(probe)](const rpc::Status& status,
                                                   const auto& /*leases*/) mutable {
    if (!may_go_on(probe, status)) return;
    if (is_unanswered(status)) return publish(std::move(probe));
    probe.found.has_leases = status.ok();
    probe.found.state.traits.can_resume = status.ok() && wants_progress_;
    if (!probe.found.is_containerd && !status.ok()) return ask_name(std::move(probe));
    probe.found.state.traits.shows_progress = probe.found.state.traits.can_resume;
    probe.found.crio.reset();
    probe.found.no_progress.reset();
    publish(std::move(probe));
  };
  containerd_.list_leases(within(containerd_timeout), std::move(answered));
}

void Connection::ask_name(Probe probe) {
  auto answered = [this, probe = std::move(probe)](const rpc::Reply& reply) mutable {
    if (!may_go_on(probe, reply.status)) return;
    if (is_unanswered(reply.status)) return publish(std::move(probe));
    cri::VersionResponse response;
    if (reply.status.ok() && response.ParseFromString(reply.body) &&
        response.runtime_name() == "cri-o") {
      return ask_crio(std::move(probe), response.runtime_version());
    }
    probe.found.state.traits.shows_progress = false;
    probe.found.crio.reset();
    probe.found.no_progress.reset();
    publish(std::move(probe));
  };
  client_.call({.method = std::string{methods::version}, .deadline = within(containerd_timeout)},
               std::string{}, std::move(answered));
}

void Connection::ask_crio(Probe probe, std::string version) {
  const std::string socket = probe.found.socket;
  auto answered = [this, probe = std::move(probe)](CrioSettings settings) mutable {
    if (probe.epoch != epoch_) return;
    probe.incomplete = probe.incomplete || !settings.answered;
    crio_stages_blobs_ = wants_progress_ && !settings.no_progress;
    if (!crio_stages_blobs_) settings.crio.temporary_dir.clear();
    probe.found.crio = std::move(settings.crio);
    probe.found.no_progress = std::move(settings.no_progress);
    probe.found.state.traits.shows_progress = crio_stages_blobs_;
    publish(std::move(probe));
  };
  ask_crio_settings(io_, socket, std::move(version), std::move(answered));
}

void Connection::set_sight(std::optional<Obstacle> obstacle) {
  if (!backend_.crio || !crio_stages_blobs_ || obstacle == backend_.no_progress) return;
  if (obstacle) {
    log::warning("CRI-O's progress cannot be read",
                 {{"cause", obstacle->cause}, {"fix", obstacle->fix}});
  } else {
    log::info("CRI-O's progress can be read again");
  }
  backend_.state.traits.shows_progress = !obstacle;
  backend_.no_progress = std::move(obstacle);
  changed_();
}

bool Connection::may_go_on(Probe& probe, const rpc::Status& status) {
  if (is_away(status)) lose(probe.epoch, status.message);
  probe.incomplete = probe.incomplete || is_unanswered(status);
  return probe.epoch == epoch_;
}

// A slow runtime is used for what it is known to do, and asked again about the rest.
void Connection::publish(Probe probe) {
  probe.found.state.reachable = true;
  probe.found.state.hung = backend_.state.hung;
  if (probe.incomplete) timer_.after(ask_again_delay, [this] { ask_cri(); });
  if (probe.found == backend_) return;
  backend_ = probe.found;
  known_socket_ = backend_.socket;
  outage_logged_ = false;
  next_socket_ = 0;
  log::Fields fields{{"socket", backend_.socket},
                     {"progress", backend_.state.traits.shows_progress}};
  if (backend_.is_containerd) fields.emplace_back("containerd", backend_.containerd_version);
  if (backend_.state.traits.part_bytes > 0) {
    fields.emplace_back("part_bytes", backend_.state.traits.part_bytes);
  }
  if (backend_.crio) fields.emplace_back("crio", backend_.crio->version);
  if (backend_.no_progress) fields.emplace_back("cause", backend_.no_progress->cause);
  log::info("connected to the runtime", fields);
  changed_();
  if (probe.incomplete) check_health();
  for (const auto& [number, reachable] : std::exchange(awaiting_runtime_, {})) reachable();
}

// Asks the cheapest question there is. Any answer will do, even that it is not implemented.
void Connection::check_health() {
  if (!backend_.state.reachable || std::exchange(checking_health_, true)) return;
  auto answered = [this, epoch = epoch_](const rpc::Status& status, const std::string&) {
    if (is_away(status)) lose(epoch, status.message);
    if (epoch != epoch_) return;
    set_hung(status.code == rpc::Code::deadline_exceeded);
    end_health_check();
    if (backend_.state.hung) check_health();
  };
  containerd_.version(within(health_timeout), std::move(answered));
}

void Connection::after_health_check(std::function<void()> checked) {
  if (!backend_.answers()) return checked();
  awaiting_health_check_.push_back(std::move(checked));
  check_health();
}

void Connection::set_hung(bool hung) {
  if (std::exchange(backend_.state.hung, hung) == hung) return;
  if (hung) {
    log::warning("the runtime does not answer", {{"socket", backend_.socket}});
  } else {
    log::info("the runtime answers again", {{"socket", backend_.socket}});
  }
  changed_();
}

void Connection::end_health_check() {
  checking_health_ = false;
  for (const auto& checked : std::exchange(awaiting_health_check_, {})) checked();
}

}  // namespace pulld::runtime

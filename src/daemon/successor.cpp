#include "successor.hpp"

#include <utility>

#include "outbox.hpp"
#include "proto/hand_over.pb.h"
#include "pulld/base/limits.hpp"

namespace pulld::daemon {
namespace {

namespace api = hand_over::v1;
using std::chrono::duration_cast;

// A request has to fit into a message. A caller that is left out waits for an attempt of its own.
constexpr std::size_t largest_request = limits::message_bytes - kibibyte;

std::string describe(std::uint64_t id, const runtime::OpenAttempt::Facts& facts) {
  api::FromOld message;
  api::Attempt& attempt = *message.mutable_attempt();
  attempt.set_id(id);
  attempt.set_is_private(facts.is_private);
  attempt.set_lease(facts.lease);
  attempt.set_staging_folder(facts.staging_folder);
  attempt.set_single_use_login(facts.single_use_login);
  return message.SerializeAsString();
}

std::string describe(const engine::Unfinished::Caller& caller) {
  api::FromOld message;
  message.mutable_caller()->set_request(*caller.request);
  message.mutable_caller()->set_served(caller.served);
  return message.SerializeAsString();
}

std::string describe(const engine::Unfinished& unfinished, const std::vector<pid_t>& kubelets) {
  api::FromOld message;
  api::State& state = *message.mutable_state();
  for (const runtime::PullLease& lease : unfinished.leases) {
    api::Lease& out = *state.add_leases();
    out.set_id(lease.id);
    out.set_created_unix_nanoseconds(
        duration_cast<std::chrono::nanoseconds>(lease.created_at.time_since_epoch()).count());
  }
  state.set_paused_milliseconds(
      duration_cast<std::chrono::milliseconds>(unfinished.paused_for).count());
  state.mutable_kubelet_pids()->Add(kubelets.begin(), kubelets.end());
  return message.SerializeAsString();
}

std::string describe(std::uint64_t id, const rpc::Reply& reply) {
  api::FromOld message;
  api::Result& result = *message.mutable_result();
  result.set_id(id);
  result.set_code(static_cast<int>(reply.status.code));
  result.set_message(reply.status.message);
  result.set_details(reply.status.details);
  result.set_disconnected(reply.status.disconnected);
  result.set_body(reply.body);
  return message.SerializeAsString();
}

}  // namespace

Successor::Successor(std::shared_ptr<rpc::IncomingCall> call, Listener listener)
    : call_{std::move(call)},
      listener_{std::move(listener)},
      outbox_{std::make_shared<Outbox>([call = call_](const std::string& message, auto done) {
        call->write(message, std::move(done));
      })} {
  call_->on_cancel([this] { close(); });
  read();
}

void Successor::send(const engine::Unfinished& unfinished, const std::vector<pid_t>& kubelets) {
  if (!connected_) return listener_.may_unlock();
  std::uint64_t id = 0;
  for (const engine::Unfinished::Pull& pull : unfinished.running) {
    outbox_->send(describe(++id, pull.attempt->facts()));
    for (const engine::Unfinished::Caller& caller : pull.callers) {
      if (caller.request && caller.request->size() <= largest_request) {
        outbox_->send(describe(caller));
      }
    }
    hold(id, pull.attempt);
  }
  outbox_->send(describe(unfinished, kubelets));
  sent_ = true;
}

void Successor::tell_forwarded() {
  api::FromOld message;
  message.set_forwarded(true);
  outbox_->send(message.SerializeAsString());
}

void Successor::hold(std::uint64_t id, const std::shared_ptr<runtime::OpenAttempt>& attempt) {
  attempts_.emplace(id, attempt);
  attempt->await([this, id](const rpc::Reply& reply) {
    outbox_->send(describe(id, reply));
    attempts_.erase(id);
  });
}

void Successor::read() {
  call_->read([this](const std::optional<std::string>& bytes) {
    api::FromNew message;
    if (!bytes || !message.ParseFromString(*bytes)) return close();
    if (message.has_received() && sent_) listener_.may_unlock();
    if (message.has_stop_attempt()) attempts_.erase(message.stop_attempt());
    if (message.has_stopping()) return listener_.stopping();
    read();
  });
}

void Successor::close() {
  if (!std::exchange(connected_, false)) return;
  attempts_.clear();
  outbox_->close([call = call_] { call->finish({}); });
  if (sent_) listener_.may_unlock();
}

}  // namespace pulld::daemon

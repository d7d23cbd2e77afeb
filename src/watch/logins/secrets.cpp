#include "secrets.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "../api/url.hpp"
#include "docker_config.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::watch {
namespace {

using namespace std::chrono_literals;

// The Node authorizer learns of a new pod a moment after the watch does.
constexpr std::array<Duration, 5> delays_after_403{25ms, 75ms, 200ms, 600ms, 1500ms};

}  // namespace

void PullSecrets::get(const std::string& secret_namespace, const std::string& name, Done done) {
  const std::string path = fmt::format("/api/v1/namespaces/{}/secrets/{}",
                                       percent_encode(secret_namespace), percent_encode(name));
  const auto [entry, is_new] = secrets_.try_emplace(path, io_);
  Secret& secret = entry->second;
  if (!is_new && secret.waiting.empty()) {
    done(secret.logins);
    return;
  }
  secret.waiting.push_back(std::move(done));
  if (!is_new) return;
  secret.label = secret_namespace + '/' + name;
  enqueue(path);
}

void PullSecrets::enqueue(const std::string& path) {
  queue_.push_back(path);
  send_queued();
}

void PullSecrets::send_queued() {
  for (; !queue_.empty() && in_flight_ < limits::parallel_secret_reads; queue_.pop_front()) {
    ++in_flight_;
    api_.send({.path = queue_.front()}, [this, path = queue_.front()](const ApiReply& reply) {
      --in_flight_;
      handle_reply(path, reply);
      send_queued();
    });
  }
}

void PullSecrets::handle_reply(const std::string& path, const ApiReply& reply) {
  Secret& secret = secrets_.at(path);
  if (reply.status == 403 && secret.refusals < delays_after_403.size()) {
    secret.timer.after(delays_after_403[secret.refusals++], [this, path] { enqueue(path); });
    return;
  }
  Result<Keyring> logins = Keyring{};
  if (reply.problem.empty()) {
    logins = parse_pull_secret(reply.body);
  } else if (reply.status != 404) {
    logins = Failure{reply.problem};
  }
  if (!logins) logins = Failure{fmt::format("the secret {}: {}", secret.label, logins.problem())};

  const std::vector<Done> waiting = std::exchange(secret.waiting, {});
  const std::size_t bytes = reply.body.size() + sizeof(Secret);
  // A missing secret is not remembered: it is often created a moment after its pod.
  if (logins && reply.problem.empty() && cached_bytes_ + bytes <= limits::cached_secret_bytes) {
    secret.logins = *logins;
    cached_bytes_ += bytes;
    secret.timer.after(limits::cached_secret_time, [this, path, bytes] {
      cached_bytes_ -= bytes;
      secrets_.erase(path);
    });
  } else {
    secrets_.erase(path);
  }
  for (const Done& done : waiting) done(logins);
}

}  // namespace pulld::watch

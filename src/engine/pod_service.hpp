#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pods.hpp"
#include "prefetches.hpp"
#include "pulld/runtime/timer.hpp"
#include "watch_link.hpp"

namespace pulld::engine {

// Acts on what pulld-watch tells of the pods, and tells it what they wait for.
class PodService final : private WatchLink::Listener {
 public:
  class Host : public PullHost {
   public:
    // The pod's spec.priority has become known.
    virtual void rank_again(const std::string& pod_uid) = 0;
    // The kubelet itself lets the pulls of a deleted pod run on.
    [[nodiscard]] virtual bool stops_pulls_of_gone_pods() const = 0;
    // Answers the pod's callers. False if one has to go on for now.
    virtual bool dismiss_pod(const std::string& pod_uid) = 0;
    virtual void logins_available() = 0;
    [[nodiscard]] virtual std::vector<scheduler::PullStatus> status() const = 0;
  };

  PodService(boost::asio::io_context& io, Host& host, runtime::Runtime& runtime,
             const telemetry::History& history);

  [[nodiscard]] WatchLink& link() { return link_; }
  [[nodiscard]] const WatchLink& link() const { return link_; }
  [[nodiscard]] const Pods& pods() const { return pods_; }
  [[nodiscard]] Prefetches& prefetches() { return prefetches_; }

  // A call of the kubelet's has begun to wait.
  void note_call();
  void cancel_pod(const std::string& uid);

 private:
  void watch_opened() override;
  void pod_seen(const PodNeeds& pod, std::int32_t priority) override;
  void pod_gone(const std::string& uid) override;
  void pods_listed() override { forget_unconfirmed(); }
  void watch_closed() override;

  void forget_unconfirmed();
  void forget(const std::string& uid);
  void report();

  Host& host_;
  const telemetry::History& history_;
  WatchLink link_{*this};
  Pods pods_;
  Prefetches prefetches_;
  std::set<std::string> lingering_;  // Gone pods that still have a caller.
  runtime::Timer linger_timer_;
  runtime::Timer report_timer_;
  runtime::Timer forget_timer_;
};

}  // namespace pulld::engine

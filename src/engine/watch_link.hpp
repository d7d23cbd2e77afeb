#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "prefetches.hpp"
#include "pull_host.hpp"
#include "pulld/engine/engine.hpp"
#include "reports.hpp"

namespace pulld::engine {

// Turns pulld-watch's messages into calls, and the other way round.
class WatchLink final : public WatchSession {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    virtual void watch_opened() = 0;
    virtual void pod_seen(const PodNeeds& pod, std::int32_t priority) = 0;
    virtual void pod_gone(const std::string& uid) = 0;
    // Every pod has been seen since the stream opened.
    virtual void pods_listed() = 0;
    virtual void watch_closed() = 0;
  };

  explicit WatchLink(Listener& listener) : listener_{listener} {}

  void open(Send send) override;
  void receive(const std::string& from_watch) override;
  void close() override;

  [[nodiscard]] bool is_open() const { return send_ != nullptr; }
  [[nodiscard]] const std::string& problem() const { return problem_; }
  // See PullHost::find_logins.
  void find_logins(const std::string& image, const std::string& pod_uid,
                   std::function<void(Logins)> done);
  // Sends them all, as pulld-watch drops those about a pod that it does not know yet. Those of the
  // last call that are missing are over.
  void report(std::map<std::string, Report> reports);

 private:
  Listener& listener_;
  Send send_;
  std::string problem_;
  std::uint64_t queries_made_ = 0;
  std::map<std::uint64_t, std::function<void(Logins)>> queries_;
  std::map<std::string, Report> reports_;
};

}  // namespace pulld::engine

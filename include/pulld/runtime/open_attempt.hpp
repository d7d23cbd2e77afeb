#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "pulld/rpc/channel.hpp"

namespace pulld::runtime {

// The lease of a pull that has begun.
struct PullLease {
  std::string id;
  std::chrono::system_clock::time_point created_at;
  bool has_open_attempt = false;
};

// A PullImage that the runtime goes on with while its pull moves to the next pulld. The process
// that sent it keeps the call open, and the next one decides when it stops.
class OpenAttempt {
 public:
  // What it takes to follow the attempt.
  struct Facts {
    bool is_private = false;
    std::string lease;              // On containerd.
    std::string staging_folder;     // On CRI-O.
    bool single_use_login = false;  // On CRI-O.
  };

  OpenAttempt(Facts facts, rpc::Cancel stop) : facts_{std::move(facts)}, stop_{std::move(stop)} {}
  OpenAttempt(const OpenAttempt&) = delete;
  OpenAttempt& operator=(const OpenAttempt&) = delete;
  // Stops the call, unless it has ended.
  ~OpenAttempt() {
    if (stop_) stop_();
  }

  [[nodiscard]] const Facts& facts() const { return facts_; }

  // Calls back once, and within this call if the attempt has ended already.
  void await(rpc::Respond done) {
    if (reply_) return done(*reply_);
    done_ = std::move(done);
  }

  // Only the first reply counts.
  void end(rpc::Reply reply) {
    if (reply_) return;
    stop_ = nullptr;
    reply_ = reply;
    if (done_) std::exchange(done_, nullptr)(std::move(reply));
  }

 private:
  Facts facts_;
  rpc::Cancel stop_;
  rpc::Respond done_;
  std::optional<rpc::Reply> reply_;
};

}  // namespace pulld::runtime

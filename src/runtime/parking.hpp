#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "containerd.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/runtime/timer.hpp"
#include "retention.hpp"

namespace pulld::runtime {

// The leases that no pull uses any more: keeps some for a while, and sees the rest deleted.
class Parking {
 public:
  // `changed` runs when size() or held() may have.
  Parking(boost::asio::io_context& io, Containerd& containerd, const Backend& backend,
          std::function<void()> changed);

  // Ignores a lease that it already has.
  void park(const std::string& id);
  // Deletes this lease and, unless it is empty, the parked ones of its image or partial layers.
  void discard(const std::string& id);
  // Once the deletions under way are done, runs sweep() under this lease.
  void sweep_after_deletions(const std::string& id);
  // Tries again what has failed, and applies the limits.
  void review();

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Bytes held() const { return held_; }

 private:
  void drop_related(const std::string& id, const Holdings& holdings);
  void settle();
  void doom(const std::string& id);
  void delete_some();
  void weigh_one();
  void sweep_if_due();

  Containerd& containerd_;
  const Backend& backend_;
  std::function<void()> changed_;
  Timer timer_;

  ParkedLeases parked_;
  Bytes held_ = 0;
  bool weighing_ = false;
  std::set<std::string> unweighable_;  // Parked ones to leave alone until the next review.

  std::optional<std::string> next_sweep_;
  bool sweeping_ = false;

  // A lease on its way out is in exactly one of these.
  std::set<std::string> doomed_;
  std::set<std::string> deleting_;
  std::set<std::string> undeletable_;  // Until the next review.
};

}  // namespace pulld::runtime

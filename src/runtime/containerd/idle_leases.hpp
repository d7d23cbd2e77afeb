#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "api.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/runtime/timer.hpp"
#include "retention.hpp"

namespace pulld::runtime {

// What becomes of a lease when its pull is over. Related leases are the idle ones that share its
// image or one of its partial layers.
enum class Disposal { keep, delete_alone, delete_with_related_if_used, delete_with_related };

// The leases that no pull uses any more. It keeps some for a while, and sees the rest deleted.
class IdleLeases {
 public:
  // `changed` runs when size() or held() may have.
  IdleLeases(boost::asio::io_context& io, Containerd& containerd, const Backend& backend,
             std::function<void()> changed);

  // A pull has begun under this lease. Until that is released, the idle leases of its image stay
  // as they are and do not expire, since the pull may build on them.
  void note_in_use(const std::string& id);
  void release(const std::string& id, WallTime created_at, Disposal disposal);
  // The same for as long as someone wants the image's layers kept. Each needs one let_go().
  void hold(const std::string& image);
  void let_go(const std::string& image);
  [[nodiscard]] bool keeps(const std::string& image) const;
  // It counts from the next review.
  void set_reserve(const scheduler::DiskReserve& reserve) { reserve_ = reserve; }
  // Takes over a lease that an earlier pulld left behind. Ignores one that it already has.
  void adopt(const LeaseInfo& lease);
  // Once the deletions under way are done, runs clean_up_snapshots() under this lease.
  void clean_up_after_deletions(const std::string& id);
  // Tries again what has failed, and applies the limits.
  void review();

  [[nodiscard]] std::vector<std::string> of_same_image(const std::string& id) const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Bytes held() const { return held_; }

 private:
  void end_use(const std::string& id);
  void keep(const std::string& id, WallTime created_at);
  void delete_with_related(const std::string& id, bool even_if_empty);
  void drop_related(const std::string& id, const Holdings& holdings);
  [[nodiscard]] bool is_image_in_use(const std::string& id) const;
  void settle();
  void queue_deletion(const std::string& id);
  void delete_some();
  void trim_one();
  void trimmed(const std::string& id, DiskUse use);
  void measure_ingests();
  void clean_up_if_due();

  Containerd& containerd_;
  const Backend& backend_;
  std::function<void()> changed_;
  Timer timer_;
  scheduler::DiskReserve reserve_;

  std::map<std::string, int, std::less<>> images_in_use_;  // Pulls and holds, by image_prefix().
  IdleLeaseMap kept_;
  Bytes held_ = 0;
  bool trimming_ = false;
  bool measuring_ = false;
  std::set<std::string> tried_;  // Kept ones that are not trimmed again before the next review.

  std::optional<std::string> next_cleanup_;
  bool cleaning_up_ = false;

  // A lease on its way out is in exactly one of these.
  std::set<std::string> to_delete_;
  std::set<std::string> deleting_;
  std::set<std::string> undeletable_;  // Until the next review.
};

}  // namespace pulld::runtime

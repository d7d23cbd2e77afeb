#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "pull.hpp"
#include "pulld/scheduler/policy.hpp"

namespace pulld::scheduler {

// Lower goes first; the fields are in order of weight.
struct Rank {
  bool without_turn = true;
  bool suspect = false;
  Priority priority = Priority::normal;
  int restarts = 0;  // Of a suspect pull, so that those take turns.
  bool unproven = false;
  bool absent = true;
  double score = 0;
  std::int64_t tie = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison.
  auto operator<=>(const Rank&) const = default;
};

// The order of pulls, and the queue of those that wait. The queue is kept in lanes whose inner
// order does not change with time, so the next pull is always near the end of some lane.
class Ranking {
 public:
  struct Context {
    double unsized_work = 0;  // What a pull of unknown size is taken to need.
    // Stuck images tend to come together, and then the newest pull is the likeliest to work.
    bool newest_first = false;
    // Set while stalls keep turning up. A pull that has shown no bytes since may be stuck too.
    std::optional<Instant> wary_since;
    bool count_slowness = false;  // Slots are scarcer than bandwidth.
  };

  // Requires an empty queue.
  void set_order(PullOrder order) { order_ = order; }

  // Every pull is a member of its namespace from arrival to end, queued or not.
  void join(const Pull& pull);
  void leave(const Pull& pull);
  void note_first_start(const Pull& pull);
  // Counts a finished pull against its namespace.
  void charge(const Pull& pull, double work);

  // Waiting is measured in bytes that others got, which means the same on any link.
  void advance_clock(Bytes bytes) { clock_ += static_cast<double>(bytes); }
  [[nodiscard]] double clock() const { return clock_; }

  // What a pull is ranked by must not change while it is queued.
  void enqueue(Pull& pull);
  void dequeue(Pull& pull);

  // The queued pulls that might be next.
  [[nodiscard]] std::vector<Pull*> shortlist(bool newest_first) const;
  [[nodiscard]] Pull* longest_unserved() const;

  struct Ranked {
    Rank rank;
    Pull* pull;
  };
  [[nodiscard]] std::vector<Ranked> sort(const std::vector<Pull*>& pulls, const Context& context,
                                         PullId turn) const;

 private:
  struct Share {
    int pulls = 0;
    int under_way = 0;
    double finished = 0;
    double work = 0;
  };
  // Registry, namespace, priority, suspect restarts, tried, sized.
  using LaneKey = std::tuple<std::string, std::string, Priority, int, bool, bool>;
  using Lane = std::map<std::pair<double, PullId>, Pull*>;

  [[nodiscard]] static LaneKey lane_of(const Pull& pull);
  [[nodiscard]] std::pair<double, PullId> place_in_lane(const Pull& pull) const;
  [[nodiscard]] Share least_served() const;
  [[nodiscard]] double score(const Pull& pull, const Context& context, const Share& least) const;

  PullOrder order_ = PullOrder::shortest_first;
  double clock_ = 0;
  std::unordered_map<std::string, Share> shares_;
  std::map<LaneKey, Lane> lanes_;
  std::map<std::pair<Instant, PullId>, Pull*> by_service_;
};

// How many pods a pull counts for.
double weight(const Pull& pull);

}  // namespace pulld::scheduler

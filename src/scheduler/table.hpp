#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "actions.hpp"
#include "arrival_line.hpp"
#include "bandwidth_cap.hpp"
#include "estimates.hpp"
#include "fair_queue.hpp"
#include "observer.hpp"
#include "presence.hpp"
#include "pull.hpp"
#include "pulld/scheduler/effects.hpp"

namespace pulld::scheduler {

// The last stage. It holds every pull, moves them between places, and emits the effects.
class Table {
 public:
  explicit Table(const Estimates& estimates);

  [[nodiscard]] Pull* find(PullId id);
  [[nodiscard]] Pull* find(const std::string& merge_key);
  [[nodiscard]] std::map<PullId, Pull>& pulls() { return pulls_; }
  [[nodiscard]] const std::map<PullId, Pull>& pulls() const { return pulls_; }
  [[nodiscard]] const std::vector<Pull*>& running() const { return running_; }
  [[nodiscard]] const FairQueue& queue() const { return queue_; }
  [[nodiscard]] const ArrivalLine& line() const { return line_; }
  [[nodiscard]] const TokenBucket& bucket() const { return bucket_; }
  [[nodiscard]] const BandwidthCap& background_cap() const { return background_cap_; }
  // Whether another pull has run at some time during this one's attempt.
  [[nodiscard]] bool had_company(const Pull& pull) const {
    return running_.size() > 1 || last_overlap_ > pull.placed_at;
  }
  [[nodiscard]] int slots() const { return slots_; }
  [[nodiscard]] int overflow() const { return static_cast<int>(running_.size()) - slots_; }
  // Whether one more restart keeps the node's requests within their bound.
  [[nodiscard]] bool has_spare_requests() const { return spare_requests_ > 0; }
  [[nodiscard]] Instant last_stop() const { return last_stop_; }
  [[nodiscard]] Instant last_reconnect() const { return last_reconnect_; }
  // When the next back-off or rest ends.
  [[nodiscard]] std::optional<Instant> next_release() const;

  void number_after(PullId last) { last_id_ = static_cast<std::uint64_t>(last); }
  PullId next_id() { return PullId{++last_id_}; }
  // The pull has no place until it is given one.
  Pull& create(const std::string& merge_key, const std::string& image, const std::string& host);
  void rekey(Pull& pull, const std::string& merge_key);
  void erase(Pull& pull);
  void place(Pull& pull, Place place);
  void back_off(Pull& pull, Instant until, Instant earliest);
  // Call after a change to the pull's callers.
  void refresh(Pull& pull) { queue_.update(pull); }
  void note_stall() { queue_.note_stall(); }
  void note_token_wait(Pull& pull) const {
    pull.token_wanted_at = pull.token_wanted_at.value_or(context_.now);
  }
  void keep_slot_for_next_login(const Pull& pull) {
    line_.keep_slot(pull, context_.now + context_.tuning.next_login);
  }
  void release_due();
  void reconfigure();

  void apply(const Start& start);
  void apply(const Stop& stop);
  void apply(const Reconnect& reconnect);
  void apply(const Move& move);
  void cancel_attempt(Pull& pull);

  void record(const Observation& seen);
  void record(Pull& pull, const Verdict& verdict);
  // The registry has served a new attempt, so the retries that wait for its budget need not.
  void registry_recovered(const Pull& pull);

  void check_presence();
  void record_presence(Pull* pull, bool present);
  // The stopped pulls that have had time to write out their last bytes, and await an inspection.
  [[nodiscard]] std::vector<PullId> flushed() const;
  void inspected(Instant asked, Duration since_last);
  [[nodiscard]] bool awaits_flush(const Pull& pull) const { return flushing_.contains(pull.id); }
  [[nodiscard]] bool awaits_flush() const { return !flushing_.empty(); }

  void emit(Effect effect) { effects_.push_back(std::move(effect)); }
  void emit(const Pull& pull, const Caller& caller, decltype(Event::what) what);
  void emit(const Pull& pull, decltype(Event::what) what) { emit(pull, pull.shown, what); }
  Effects take_effects() { return std::exchange(effects_, {}); }

 private:
  void count(Pull& pull, int change);
  void pause(Pull& pull, PauseReason reason);

  const Estimates& estimates_;
  const Context& context_;
  std::uint64_t last_id_ = 0;
  std::map<PullId, Pull> pulls_;
  std::unordered_map<std::string, Pull*> by_key_;
  Registries registries_;
  FairQueue queue_;
  ArrivalLine line_;
  std::vector<Pull*> running_;  // In the order in which they started.
  int slots_ = 0;
  std::set<std::pair<Instant, PullId>> delayed_;
  std::map<PullId, Instant> flushing_;
  PresenceChecks presence_;
  TokenBucket bucket_;
  BandwidthCap background_cap_;
  Instant last_overlap_{};  // The last time at which two pulls ran.
  double spare_requests_ = 0;
  Instant last_stop_{};
  Instant last_reconnect_{};
  Effects effects_;
};

}  // namespace pulld::scheduler

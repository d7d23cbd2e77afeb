#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "failing_pods.hpp"
#include "proto/admin.pb.h"
#include "pulld/scheduler/effects.hpp"
#include "pulld/telemetry/history.hpp"

namespace pulld::telemetry {

namespace api = admin::v1;

// Follows each caller from its call to its answer, through the pulls that it waits for. From that
// it makes the history's records and the report's figures. It has no clock and does no I/O.
class Waits {
 public:
  struct Listener {
    // The record lacks only its time. It comes once the pull is over and nobody waits for it.
    std::function<void(api::FinishedPull)> pull_ended;
    // What one call or one pull adds to the report, and the mode that it counts for.
    std::function<void(const api::Figures&, bool observe_only)> counted;
  };

  // `history` supplies the errors, so it must hear of each event after this does.
  Waits(const History& history, Listener listener);

  void set_shows_progress(bool shows_progress) { shows_progress_ = shows_progress; }
  // A call counts for the mode in which it began, and a pull for the one in which it ends.
  void set_observe_only(bool observe_only) { observe_only_ = observe_only; }
  void record(Instant now, const scheduler::Event& event);

  // See Telemetry for these.
  void began(scheduler::CallerId caller, const scheduler::Request& request, bool from_cri);
  void answered(Instant now, const scheduler::Answer& answer, bool outage_fallback);
  void withdrawn(Instant now, scheduler::CallerId caller);
  void refused(Instant now, scheduler::CallerId caller, scheduler::PullId spare_id,
               std::string_view reason);
  void hand_over(Instant now);
  [[nodiscard]] bool has_handed_over() const { return handed_over_; }

  // These are about the calls over the CRI.
  [[nodiscard]] std::size_t open_calls() const;
  [[nodiscard]] int failing_pods(Instant now) const { return failing_.count(now); }
  // The most that a call whose pull is not running has spent queued, over all its turns.
  [[nodiscard]] Duration longest_queued(Instant now) const;

 private:
  enum class Phase { queued, downloading, unpacking, retrying, downloading_or_unpacking };
  using Times = std::array<Duration, 5>;  // Indexed by Phase.

  // How long a pull has been in each phase. Its callers' times are differences of two readings.
  class PhaseClock {
   public:
    explicit PhaseClock(Instant now) : since_{now} {}

    void enter(Instant now, Phase phase);
    // Once the delay is over, the pull is queued.
    void back_off(Instant now, Duration delay);
    [[nodiscard]] Phase phase() const { return phase_; }
    [[nodiscard]] Times read(Instant now) const;

   private:
    Times spent_{};
    Phase phase_ = Phase::queued;
    Instant since_;
    Instant retry_at_{};
  };

  struct Pull {
    explicit Pull(Instant now) : clock{now} {}

    PhaseClock clock;
    api::FinishedPull record;
    std::size_t pod_bytes = 0;
    std::optional<scheduler::event::Finished> outcome;
    std::optional<Bytes> missing;
    int waiting = 0;
    int served = 0;  // The callers that got their layers from it.
    int stalls = 0;
    int retries = 0;
    // Those of the above after which bytes have come.
    int stalls_overcome = 0;
    int retries_overcome = 0;
    bool had_caller = false;  // Otherwise it was only ever a prefetch.
    bool rechecks_tag = false;
    bool paused = false;
    bool unobserved = false;  // An attempt ran without progress data.
  };

  struct Call {
    std::string pod_namespace;
    std::string pod_name;
    std::string image;
    scheduler::Priority priority{};
    bool from_cri = false;
    bool observe_only = false;
    Pull* pull = nullptr;
    Times offset{};  // Its own times, less the reading of its pull's clock.
  };

  enum class Counts { served, failed, cancelled, refused, time_only };

  Pull& pull_of(Instant now, scheduler::PullId id);
  void follow(Instant now, Pull& pull, const scheduler::Event& event);
  void join(Instant now, Call& call, Pull& pull);
  void leave(Call& call, const Times& waited, api::PodWait wait);
  void end(Instant now, scheduler::CallerId caller, Counts counts, std::string_view result,
           std::string_view reason = {});
  void close_if_over(Pull& pull);
  void close(Pull& pull);
  void count_loss_before_hand_over(const scheduler::Event& event);

  static Times times_of(Instant now, const Call& call);
  static api::Figures figures_of(const Pull& pull);
  static api::Figures figures_so_far(const Pull& pull);

  const History& history_;
  Listener listener_;
  bool shows_progress_ = false;
  bool observe_only_ = false;
  bool handed_over_ = false;
  std::unordered_map<scheduler::PullId, Pull> pulls_;
  std::unordered_map<scheduler::CallerId, Call> calls_;
  std::unordered_set<scheduler::PullId> paused_before_hand_over_;
  FailingPods failing_;
};

}  // namespace pulld::telemetry

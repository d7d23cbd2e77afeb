#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "context.hpp"
#include "pulld/scheduler/events.hpp"

// What follows a failed attempt.
namespace pulld::scheduler {

// One registry's retries. However many pulls fail together, they share one growing series of
// retries, and once a fault has outlasted that, errors go to the callers at once.
class RetryBudget {
 public:
  // The image and the pod of a pull. Each waits for a lasting fault only once.
  using Names = std::array<std::string, 2>;

  // Takes the next turn in the series.
  Instant reserve(const Context& context);
  // A new attempt has got bytes, or has succeeded.
  void recovered();
  void succeeded(const std::string& image) { given_up_until_.erase(image); }
  // `whole_registry` is false if the error may concern the one image alone.
  void gave_up(const Context& context, const Names& names, bool whole_registry);
  [[nodiscard]] bool fault_lasts(Instant now, const Names& names) const;

 private:
  int turns_ = 0;
  Instant last_turn_{};
  Instant down_until_{};
  std::string last_failed_image_;
  Instant last_failure_until_{};
  std::map<std::string, Instant> given_up_until_;
};

// One pull's failed attempts.
struct Failures {
  std::optional<Instant> since;          // The start of its retry window.
  int retries = 0;                       // In that window.
  Bytes wasted = 0;                      // Likewise.
  std::optional<Outcome> fresh_failure;  // Since pulld last interrupted the pull.
  int fresh_attempts = 0;                // Likewise.
  bool had_second_chance = false;
  int runtime_losses = 0;
  int tries_alone = 0;  // After it has run out of disk beside other pulls.

  void interrupted() {
    fresh_failure.reset();
    fresh_attempts = 0;
  }
};

struct FailedAttempt {
  Outcome outcome = Outcome::other_error;
  bool resolved = false;          // It got past the manifest.
  bool resolved_before = false;   // An earlier attempt did.
  bool resumed = false;           // It asked for the rest of a partial layer.
  bool may_have_resumed = false;  // So its failure proves nothing about a fresh attempt.
  bool is_last_try = false;       // See AttemptResult.
  bool shared_disk = false;       // With pulls of unknown size, which give it back when they end.
  Bytes image_size = 0;
  Bytes gained = 0;
  Bytes wasted = 0;         // What a registry that ignores Range may have sent again.
  Duration productive{};    // Up to its last progress.
  Duration fruitless{};     // From then on, which a retry is likely to repeat.
  Duration refetch_time{};  // For the partial layers.
  RetryBudget::Names names;
};

struct Retry {
  RetryCause cause = RetryCause::transient;
  Instant at{};
  Instant earliest{};  // If the registry is seen to recover before its budget allows the retry.
  bool from_zero = false;
};

struct GiveUp {
  bool keep_bytes = false;
  bool refused = false;  // Trying later would not help.
};

// `jitter` is from 0 to 1.
std::variant<Retry, GiveUp> after_failure(const Context& context, const FailedAttempt& attempt,
                                          double jitter, Failures& failures, RetryBudget& budget);

}  // namespace pulld::scheduler

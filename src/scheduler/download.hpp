#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "meter.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/inputs.hpp"
#include "staging.hpp"

namespace pulld::scheduler {

// What it took one layer to get its last bytes.
struct Step {
  Duration took{};
  Duration share{};
  Bytes bytes = 0;

  [[nodiscard]] double rate() const { return static_cast<double>(bytes) / to_seconds(took); }
};

// The parts that a layer's connections fetch side by side. Their bytes show all at once, so only
// a whole round tells a rate.
struct Round {
  Instant began;
  Bytes offset;
  int parts;
};

struct Layer {
  std::string digest;
  Bytes size = 0;
  Bytes offset = 0;
  Bytes high_water = 0;
  Bytes inherited = 0;   // What was on the node before the pull began.
  bool partial = false;  // Someone has begun it, perhaps outside pulld.
  double rate = 0;       // Over its last steps; 0 if never measured.
  bool paused = false;   // pulld stopped the last attempt while that was fetching this layer.
  Bytes paused_at = 0;   // The offset that a pause left, until an attempt gets past it.

  // The rest describes the present attempt.
  bool open = false;  // This pull is the one fetching it.
  bool awaits_permit = false;
  bool awaited_permit = false;  // So the time at which it began is only inferred.
  Instant opened_at{};
  Instant since{};  // Its last step, or when the registry was asked for it.
  int steps = 0;
  Bytes resumed_from = 0;
  bool resumes_pause = false;  // It was a pause that left those bytes, and not an error.
  // The time since then, divided at each moment by the number of the node's streams.
  Duration share{};
  Step last_step;
  std::optional<Step> cut_short;  // Its first step, if a stop came before the end of it.
  int connections = 1;            // More if it comes in parts. Only the first part's bytes show.
  int parts_at_once = 1;          // That it asks for, which other layers' permits may keep waiting.
  std::optional<Round> round;     // Of parts, after the first part.

  [[nodiscard]] Bytes remaining() const { return size - offset; }
  [[nodiscard]] bool streams() const { return open && !awaits_permit; }
};

// An inspection's answer describes some moment between these two.
struct InspectionTime {
  Instant asked;
  Instant answered;
  int streams = 1;  // Those that shared the link since the last inspection.
};

// How long a layer took to get going, which is known once its second step has shown its rate. It
// is a range, as the first step's rate may or may not have depended on the other streams.
struct FirstByte {
  Duration least;
  Duration most;
  Bytes resumed_from;
  double rate;
  bool resumes_pause = false;
};

// What one inspection showed that the last did not.
struct News {
  Duration elapsed{};       // Of the attempt, not counting time in which inspections failed.
  bool progressed = false;  // Something passed its high-water mark.
  bool active = false;      // The attempt is alive. Bytes flushed by a cancel do not show that.
  bool metadata_arrived = false;
  bool layers_changed = false;   // The manifest arrived, or the tag has moved.
  std::optional<Step> unpacked;  // The layers that were finished.
  std::vector<Segment> segments;
  std::vector<FirstByte> first_bytes;
  std::optional<Step> first_step;  // Of some layer.
  // A cancel writes out the partial step, which gives the rate of a layer too slow to have stepped.
  std::optional<Step> flushed;  // The fastest.
  Bytes staged = 0;
  Bytes refetched = 0;  // Bytes that had come before a pause, and have now come again.
};

// The bytes of one pull across its attempts, as told by successive inspections.
class Download {
 public:
  // The layers that some pull has been found fetching in this round of inspections.
  using Claims = std::unordered_set<std::string_view>;

  // `part_bytes` is 0 if each layer comes over one connection.
  void start(Instant now, Duration round_trip, bool from_zero, Bytes part_bytes = 0);
  // The runtime shows no layers. Call after start().
  void expect_staging();
  // Call before stop(), if it is pulld that interrupts the attempt.
  void note_pause();
  void stop(Instant now);
  // `claims` keeps views into `progress`.
  News update(InspectionTime time, const Progress& progress, Claims& claims);
  News update(const Tuning& tuning, InspectionTime time, const Staged& staged);
  // The inspection failed, so the time up to now tells nothing.
  void skip_to(Instant now);
  // Another pull has fetched the layer, while this one was not inspected.
  void complete(Layer& layer);
  // The pull waits for another, so its silence so far is not its own.
  void excuse_silence() { requesting_for_ -= std::exchange(silence_, {}); }

  [[nodiscard]] std::vector<Layer>& layers() { return layers_; }
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  // Set on a runtime that shows no layers.
  [[nodiscard]] const std::optional<Staging>& staging() const { return staging_; }
  [[nodiscard]] Bytes staged_bytes() const { return staging_ ? staging_->seen().bytes : 0; }
  [[nodiscard]] bool sized() const { return sized_; }
  // Leaves out the layers that were complete before the pull began.
  [[nodiscard]] Bytes total() const { return total_; }
  [[nodiscard]] Bytes remaining() const { return remaining_; }
  // What was missing when the pull began.
  [[nodiscard]] Bytes missing_at_first() const;
  // The bytes in unfinished layers, which are lost if the registry cannot resume.
  [[nodiscard]] Bytes partial_bytes() const;
  // The part of them that an earlier attempt fetched.
  [[nodiscard]] Bytes resumed_bytes() const;
  [[nodiscard]] bool resumes() const { return resumed_bytes() > 0; }
  // The same, but it allows for bytes whose origin the inspections have not shown.
  [[nodiscard]] bool may_resume(bool just_inspected) const;
  [[nodiscard]] bool from_zero() const { return from_zero_; }
  // Whether a layer has fewer bytes than it once had.
  [[nodiscard]] bool refetches() const;
  // By how much the attempt has raised the layers' high-water marks.
  [[nodiscard]] Bytes attempt_gain() const { return attempt_gain_; }

  // The unfinished parts of an open layer, each of which would take a connection and a permit.
  [[nodiscard]] int parts_left(const Layer& layer) const;
  // The bytes of later parts that the runtime holds in memory, which any stop loses.
  [[nodiscard]] Bytes buffered_bytes() const;

  [[nodiscard]] int open_layers() const;
  [[nodiscard]] int streams() const;
  [[nodiscard]] bool ever_opened_layer() const { return ever_opened_layer_; }
  [[nodiscard]] bool ever_stepped() const { return ever_stepped_; }
  [[nodiscard]] bool attempt_stepped() const { return attempt_stepped_; }
  [[nodiscard]] std::optional<Instant> fetching_metadata_since() const { return metadata_since_; }
  // How long the attempt has run, leaving out its waits for other pulls.
  [[nodiscard]] Duration requesting_for() const { return requesting_for_; }
  // By how much slow inspections may have stretched the times above.
  [[nodiscard]] Duration vagueness() const { return vagueness_; }
  // Since the attempt's last sign of life.
  [[nodiscard]] Duration silence() const { return silence_; }

  // The last measured rate of each stream, lowered where its next step is overdue.
  [[nodiscard]] double rate() const;
  // How long a step took on the quickest open layer; zero if unknown.
  [[nodiscard]] Duration step_time() const;

  [[nodiscard]] bool only_unpacking() const {
    return sized_ && remaining_ == 0 && !metadata_since_ && !must_resolve_;
  }
  [[nodiscard]] int unpacked_layers() const { return unpacked_layers_; }
  // In compressed bytes, fetched or not.
  [[nodiscard]] Bytes left_to_unpack() const;
  // The time spent on the layer being unpacked, which a stop would throw away.
  [[nodiscard]] Duration unpacking_for() const;
  // How old the last measurement of that layer is.
  [[nodiscard]] Duration unpacking_unmeasured() const { return unpacking_unmeasured_; }

 private:
  [[nodiscard]] bool awaits_lock(const Progress& progress, const Claims& claims) const;
  [[nodiscard]] std::optional<Step> telling(Step step) const;
  bool match_layers(const Progress& progress);
  void update_layer(InspectionTime time, Layer& layer, const LayerProgress& seen, bool open,
                    News& news);
  void record_step(Instant at, Layer& layer, Bytes gained, News& news);
  void record_round(Instant at, Layer& layer, News& news) const;
  void pass_time(InspectionTime time, const News& news);
  void update_unpacking(Instant now, const Progress& progress, News& news);

  std::vector<Layer> layers_;
  std::optional<Staging> staging_;
  Bytes staged_loss_ = 0;  // What pauses have dropped of the staged bytes, and has yet to return.
  Bytes total_ = 0;
  Bytes remaining_ = 0;
  bool sized_ = false;
  int committed_blobs_ = 0;
  bool ever_opened_layer_ = false;
  bool ever_stepped_ = false;
  Instant inspected_at_{};

  bool running_ = false;
  Instant started_at_{};
  bool restarted_ = false;
  bool from_zero_ = false;
  bool must_resolve_ = false;  // It restarted with all its bytes, and may hang before it unpacks.
  bool first_inspection_ = false;  // It may show bytes of the attempt before.
  bool attempt_stepped_ = false;
  Bytes attempt_gain_ = 0;
  Duration silence_{};
  Duration requesting_for_{};
  Duration vagueness_{};
  Duration round_trip_{};
  Bytes part_bytes_ = 0;
  std::optional<Instant> metadata_since_;

  int unpacked_layers_ = 0;
  Bytes unpacking_bytes_ = 0;
  Bytes unpacking_high_water_ = 0;
  Duration unpacking_unmeasured_{};
  std::optional<Instant> unpacking_since_;
};

}  // namespace pulld::scheduler

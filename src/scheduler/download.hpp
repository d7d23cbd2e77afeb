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

namespace pulld::scheduler {

struct Layer {
  std::string digest;
  Bytes size = 0;
  Bytes offset = 0;
  Bytes high_water = 0;
  Bytes inherited = 0;   // What was on the node before the pull began.
  bool partial = false;  // Someone has begun it, perhaps outside pulld.
  double rate = 0;       // Over its last steps; 0 if never measured.

  // The rest describes the present attempt.
  bool open = false;  // This pull is the one fetching it.
  bool awaits_permit = false;
  Instant opened_at{};
  Instant since{};  // Its last step, or when the registry was asked for it.
  int steps = 0;
  Bytes resumed_from = 0;
  Duration first_step_took{};
  Duration stopped_after{};  // How long it had streamed without a step when it was stopped.

  [[nodiscard]] Bytes remaining() const { return size - offset; }
  [[nodiscard]] bool streams() const { return open && !awaits_permit; }
};

// An inspection's answer describes some moment between these two.
struct InspectionTime {
  Instant asked;
  Instant answered;
};

// How long a layer took to get going, which is known once its second step has shown its rate.
struct FirstByte {
  Duration waited;
  Bytes resumed_from;
  double rate;
};

// What one inspection showed that the last did not.
struct News {
  Duration elapsed{};       // Of the attempt, not counting time in which inspections failed.
  bool progressed = false;  // Something passed its high-water mark.
  bool active = false;      // The attempt is alive. Bytes flushed by a cancel do not show that.
  bool metadata_arrived = false;
  bool layers_changed = false;  // The manifest arrived, or the tag has moved.
  std::vector<Segment> segments;
  std::vector<FirstByte> first_bytes;
  // A cancel writes out the partial step, which gives the rate of a layer too slow to have stepped.
  std::optional<double> flushed_stream_rate;
};

// The bytes of one pull across its attempts, as told by successive inspections.
class Download {
 public:
  // The layers that some pull has been found fetching in this round of inspections.
  using Claims = std::unordered_set<std::string_view>;

  void start(Instant now, Duration round_trip, bool from_zero);
  void stop(Instant now);
  // `claims` keeps views into `progress`.
  News update(InspectionTime time, const Progress& progress, Claims& claims);
  // The inspection failed, so the time up to now tells nothing.
  void skip_to(Instant now);
  // The pull waits for another, so its silence so far is not its own.
  void excuse_silence() { requesting_for_ -= std::exchange(silence_, {}); }

  [[nodiscard]] std::vector<Layer>& layers() { return layers_; }
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] bool sized() const { return sized_; }
  // Leaves out the layers that were complete before the pull began.
  [[nodiscard]] Bytes total() const { return total_; }
  [[nodiscard]] Bytes remaining() const { return remaining_; }
  // The bytes in unfinished layers, which are lost if the registry cannot resume.
  [[nodiscard]] Bytes partial_bytes() const;
  // The part of them that an earlier attempt fetched.
  [[nodiscard]] Bytes resumed_bytes() const;
  [[nodiscard]] bool resumes() const { return resumed_bytes() > 0; }
  // Whether a layer has fewer bytes than it once had.
  [[nodiscard]] bool refetches() const;
  // By how much the attempt has raised the layers' high-water marks.
  [[nodiscard]] Bytes attempt_gain() const { return attempt_gain_; }

  [[nodiscard]] int open_layers() const;
  [[nodiscard]] int streams() const;
  [[nodiscard]] bool ever_opened_layer() const { return ever_opened_layer_; }
  [[nodiscard]] bool ever_stepped() const { return ever_stepped_; }
  [[nodiscard]] bool attempt_stepped() const { return attempt_stepped_; }
  [[nodiscard]] std::optional<Instant> fetching_metadata_since() const { return metadata_since_; }
  // How long the attempt has run, leaving out its waits for other pulls.
  [[nodiscard]] Duration requesting_for() const { return requesting_for_; }
  // The longest that an open layer took, or has taken so far, to its first byte or step. Before any
  // is open, the wait for the manifest.
  [[nodiscard]] Duration first_step_time() const;
  // Since the attempt's last sign of life.
  [[nodiscard]] Duration silence() const { return silence_; }

  // The last measured rate of each stream, lowered where its next step is overdue.
  [[nodiscard]] double rate() const;
  // The same, but a stream that has not stepped counts for the most that it could be carrying.
  [[nodiscard]] double highest_possible_rate() const;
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
  bool match_layers(const Progress& progress);
  void update_layer(Instant now, Layer& layer, const LayerProgress& seen, bool open, News& news);
  void record_step(Instant at, Layer& layer, Bytes gained, News& news);
  void update_unpacking(Instant now, const Progress& progress, News& news);
  [[nodiscard]] double highest_possible_rate(const Layer& layer) const;

  std::vector<Layer> layers_;
  Bytes total_ = 0;
  Bytes remaining_ = 0;
  bool sized_ = false;
  int committed_blobs_ = 0;
  bool ever_opened_layer_ = false;
  bool ever_stepped_ = false;
  Instant inspected_at_{};

  bool running_ = false;
  bool restarted_ = false;
  bool must_resolve_ = false;  // It restarted with all its bytes, and may hang before it unpacks.
  bool first_inspection_ = false;  // It may show bytes of the attempt before.
  bool attempt_stepped_ = false;
  Bytes attempt_gain_ = 0;
  Duration silence_{};
  Duration requesting_for_{};
  Duration round_trip_{};
  std::optional<Instant> metadata_since_;

  int unpacked_layers_ = 0;
  Bytes unpacking_bytes_ = 0;
  Bytes unpacking_high_water_ = 0;
  Duration unpacking_unmeasured_{};
  std::optional<Instant> unpacking_since_;
};

}  // namespace pulld::scheduler

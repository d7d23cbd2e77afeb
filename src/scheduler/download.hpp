#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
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
  bool needed = false;  // It was incomplete when first seen.
  double rate = 0;      // Over its last steps; 0 if never measured.

  // The rest describes the present attempt.
  bool open = false;  // This pull is the one fetching it.
  bool awaits_permit = false;
  Instant opened_at{};
  Instant since{};  // Its last step, or when it began to be served.
  int steps = 0;
  Bytes resumed_from = 0;
  Duration first_step_took{};
  // A slow first step is a slow link, or a long wait for the first byte if a quick one follows.
  std::optional<Segment> in_doubt;
  Duration stopped_unmeasured{};  // How long it had been served without a step when stopped.

  [[nodiscard]] Bytes remaining() const { return size - offset; }
  [[nodiscard]] bool served() const { return open && !awaits_permit; }
};

// What one look showed that the last did not.
struct News {
  bool progressed = false;  // Something passed its high-water mark.
  bool active = false;      // The attempt is alive. Bytes flushed by a cancel do not show that.
  bool metadata_arrived = false;
  std::vector<Segment> segments;
  // A cancel writes out the partial step, which gives the rate of a layer too slow to have stepped.
  std::optional<double> flushed_stream_rate;
  std::optional<bool> range_honoured;
};

// The bytes of one pull across its attempts, as told by successive looks.
class Download {
 public:
  // The digests that some pull has been found fetching in this round of looks.
  using Claims = std::unordered_set<std::string_view>;

  void start(Instant now, Duration round_trip);
  void stop(Instant now);
  // `claims` keeps views into `progress`.
  News update(Instant now, const Progress& progress, Claims& claims);

  [[nodiscard]] std::vector<Layer>& layers() { return layers_; }
  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] bool sized() const { return sized_; }
  [[nodiscard]] bool only_unpacking() const {
    return sized_ && remaining() == 0 && !metadata_since_ && !must_resolve_;
  }
  [[nodiscard]] Bytes remaining() const;
  // In compressed bytes, fetched or not.
  [[nodiscard]] Bytes left_to_unpack() const;
  // Leaves out the layers that were complete when first seen.
  [[nodiscard]] Bytes total() const { return total_; }
  [[nodiscard]] int unpacked_layers() const { return unpacked_layers_; }
  [[nodiscard]] Instant looked_at() const { return looked_at_; }

  [[nodiscard]] int open_streams() const;
  [[nodiscard]] int served_streams() const;
  [[nodiscard]] bool ever_opened_layer() const { return ever_opened_layer_; }
  [[nodiscard]] bool ever_stepped() const { return stepped_at_ != Instant{}; }
  [[nodiscard]] Instant stepped_at() const { return stepped_at_; }
  [[nodiscard]] bool stepped_this_attempt() const { return stepped_this_attempt_; }
  [[nodiscard]] std::optional<Instant> fetching_metadata_since() const { return metadata_since_; }

  // The last measured rate of each served layer, lowered where its next step is overdue.
  // A layer that has not stepped counts for the most it could be carrying.
  [[nodiscard]] double rate_bound() const;
  // The same, counting only layers that have been measured.
  [[nodiscard]] double rate() const;
  // How long a step took on the quickest open layer; zero if unknown.
  [[nodiscard]] Duration step_time() const;
  // How long the registry took to begin sending a layer.
  [[nodiscard]] Duration first_byte_time() const { return first_byte_time_; }
  // The longest that a layer too new to have a rate has taken over its first step.
  [[nodiscard]] Duration first_step_time() const;
  // The bytes in unfinished layers, which a registry that ignores Range sends again.
  [[nodiscard]] Bytes partial_bytes() const;
  // Whether a layer has fewer bytes than it once had.
  [[nodiscard]] bool lost_bytes() const;
  // How long containerd takes to read those bytes back and hash them, before it resumes.
  [[nodiscard]] Duration rehash_time() const;
  // The unpacking that a stop would throw away.
  [[nodiscard]] Duration unpacking_for() const;

 private:
  [[nodiscard]] bool awaits_lock(const Progress& progress, const Claims& claims) const;
  void match_layers(const Progress& progress);
  void update_layer(Instant now, Layer& layer, const LayerProgress& seen, bool open, News& news);
  void record_step(Instant at, Layer& layer, Bytes gained, News& news);
  void update_unpacking(Instant now, const Progress& progress, News& news);
  [[nodiscard]] double rate_bound(const Layer& layer) const;

  std::vector<Layer> layers_;
  Bytes total_ = 0;
  bool sized_ = false;
  bool running_ = false;
  bool resumed_ = false;
  bool must_resolve_ = false;  // It restarted with all its bytes, and may hang before it unpacks.
  bool first_look_ = false;    // It may show bytes of the attempt before.
  bool ever_opened_layer_ = false;
  bool stepped_this_attempt_ = false;
  Instant looked_at_{};
  Instant stepped_at_{};
  int committed_blobs_ = 0;
  std::optional<Instant> metadata_since_;
  Duration first_byte_time_{};
  Duration round_trip_{};
  int unpacked_layers_ = 0;
  Bytes unpacking_bytes_ = 0;
  Bytes unpacking_high_water_ = 0;
  std::optional<Instant> unpacking_since_;
};

}  // namespace pulld::scheduler

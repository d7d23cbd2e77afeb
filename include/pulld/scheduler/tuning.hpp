#pragma once

#include <chrono>

#include "pulld/base/units.hpp"

namespace pulld::scheduler {

// The rules that the scheduler could do without. The simulation switches each off in turn, and
// docs/scheduling.md says what that costs.
struct Rules {
  bool account = true;           // A pull is paused only while its account covers the stop.
  bool yield_unpausable = true;  // Otherwise it gives up its slot and runs on.
  bool deadlines = true;       // No pull is overtaken for much longer than under the runtime alone.
  bool weigh_by_pods = true;   // A pull that many pods wait for ranks higher.
  bool check_presence = true;  // An image that is on the node counts as empty.
  bool newest_after_stall = true;  // After a stall, the newest untried pull goes first.
  bool reconnect = true;           // A download that falls silent gets a new connection.
  bool pause_for_link = true;      // A download that slows those ahead of it is paused.
  bool limit_streams = true;       // No download starts while those ahead fill the link.
  bool start_early = true;         // The next download starts before the last one ends.
  bool spare_cores = true;         // No download starts long before it could unpack.
  bool stagger_small = true;       // No pull starts while small images keep every core unpacking.
  bool infer_permits = true;       // Shared download permits are tracked, and freed.
  bool measure_by_stop = true;     // A link too slow to show progress is measured by a stop.
  bool trial = true;               // On a slow link, each pull runs for a moment.
  bool rank_by_pod = true;         // A pull ranks by all that its pod lacks.
};

// The thresholds by which the scheduler decides. Operators set none of them. Rates are bytes a
// second.
struct Tuning {
  using Millis = std::chrono::milliseconds;
  using Seconds = std::chrono::seconds;
  using Minutes = std::chrono::minutes;

  Rules rules;

  // Assumptions that stand until there is a measurement.
  double assumed_link_rate = 25e6;
  double assumed_unpack_rate = 100e6;    // About gzip's on one core.
  Duration assumed_setup = Millis{150};  // From an attempt's start to its first layer request.
  double assumed_size = 100e6;           // Of an image.
  Duration cancel_time = Millis{50};
  double rehash_rate = 1e9;  // containerd hashes a partial layer before it resumes.
  int streams_per_pull = 3;  // containerd's default.
  int shared_permits = 3;    // Likewise, from 2.1 on.

  // Inspections.
  Duration inspect_busy = Millis{50};      // While there may be something to decide.
  Duration inspect_alone = Millis{250};    // A lone download, or unpacking, needs no order.
  Duration inspect_quiet = Millis{500};    // Every running pull is silent.
  Duration inspect_per_pull = Millis{5};   // Bounds the load on containerd.
  Duration inspect_pressure = Seconds{1};  // Without progress data, only for the I/O pressure.
  Duration flush_time = Millis{100};       // A cancel takes this long to write out its buffers.
  Duration settled_after = Seconds{2};     // By then a lone download has been measured.
  int presence_checks = 2;                 // At once.

  // The bandwidth model.
  Duration shortest_sample = Millis{200};
  Duration sample_memory = Seconds{60};  // Of busy time. Expiry repeats the experiments.
  int fewest_samples = 40;
  double near_capacity = 0.7;     // A sample this close to the best rate counts as full.
  double rough_saturation = 0.6;  // A rough sample must be this much slower to prove a full link.
  double steady_streams = 1.3;    // Their number has grown by at most this factor.
  double near_stream_rate = 0.8;  // Likewise for one stream.
  double noise = 1.1;             // Rates that differ by less are the same.
  double tried_enough = 0.7;      // This share of the pulls counts as the widest experiment.
  double experiment_factor = 3;   // By how much the streams are widened or narrowed for a test.
  double slow_widening = 1.5;     // The same where streams crawl, as such a test takes long.
  double shortfall = 0.65;        // Samples below this share of the model mean that it dropped,
  double rough_shortfall = 0.3;   // or below this share if they may understate the rate,
  Duration drop_after = Millis{1500};   // once they have lasted this long.
  Duration capped_after = Millis{400};  // One short sample must not prove a cap on each stream.
  double lowest_stream_cap = 150e3;     // No real cap is lower, and tests there take minutes.
  double link_full = 0.9;               // Of the link's rate.
  double link_has_room = 0.85;          // Likewise.
  double rough_room = 0.5;              // The same for a rough sample.
  double memory_of_pulls = 0.8;         // What each success keeps of the sizes and unpacks before.
  Bytes least_telling_resume = 2 * mebibyte;  // To fetch less again takes too little time to see.
  double replay_margin = 1.5;
  int far_longer = 5;  // Before any measurement, a download this many times as long is held back.

  // Health.
  Duration silence = Seconds{3};  // After this a pull is slow, and stalled if its peers move.
  double lag_factor = 4;          // A pull lags if it gets this many times less than its share.
  double step_overdue = 2;        // Or if a step takes this many times as long as its share would.
  Duration moment = Millis{500};  // A longer silence means more than the gap between two steps.
  Duration lag_grace = Millis{300};
  double crawl_rate = mebibyte;               // Below this, a trickle and a slow link look alike.
  Duration trial = Seconds{1};                // Enough for a healthy pull to show the difference.
  Duration unmeasured_silence = Seconds{15};  // A stall, even with nothing to compare it with.
  Duration unseen_after = Seconds{1};         // Layers that no ingest shows are fetched elsewhere.
  Duration longest_step = Seconds{45};        // A slower link is measured by reconnecting.
  Duration risky_reconnect = Seconds{35};     // The silence before a reconnect that may lose much.
  Bytes reconnect_forgiven = 64 * mebibyte;   // So many bytes take back one doubling of patience.
  Duration header_timeout = Seconds{30};      // containerd 2 waits no longer for a first byte.
  Duration reconnect_gap = Seconds{1};    // Keeps the order of requests for shared permits known.
  Duration blind_patience = Minutes{15};  // Before a stop that may lose everything.
  Duration first_rest = Seconds{1};       // Of a displaced pull, so that it spends few tokens.
  Duration longest_rest = Seconds{16};

  // A runtime that shows bytes, but no size, and cannot resume.
  Duration rate_window = Seconds{1};
  double trickle_rate = 50e3;   // Of one stream.
  double crowded_stream = 0.7;  // Streams that fall to this share of their best share a link.
  double proves_trickle = 1.5;  // The link has carried this many times as much as the pull gets.
  Duration longest_grace = Seconds{10};  // For a silent pull, before it loses its bytes to another.
  int fruitless_doublings = 3;           // Of the patience, after a reconnect that gained nothing.

  // The disk.
  // The expansion is an unpacked layer's size over its download's.
  double least_expansion = 0.9;  // gzip can add a little.
  double usual_expansion = 2.5;
  Bytes unpack_margin = 1024 * mebibyte;  // What unpacking may write before pulld has stopped it.
  double margin_share = 0.05;             // Of the disk: the most that this margin may take.
  double nearly_full = 0.03;              // Of the disk. It is well past the kubelet's thresholds.
  Duration reclaim_time = Minutes{1};     // The kubelet's eviction manager looks every 10 s.
  Duration image_gc_period = Minutes{5};  // The kubelet's.
  int most_tries_alone = 3;
  double wasted_time_share = 0.05;  // Of a pre-pull that loses its bytes each time that it ends.

  // The cap on background pulls.
  Duration cap_burst = Seconds{5};
  double cap_burst_share = 0.25;  // Of the partial layers, as each resume hashes them again.

  // Order.
  double priority_weight = 16;          // Of each priority over the next.
  double pod_priority_weight = 12;      // Of the highest spec.priority over the lower ones.
  int pods_per_pull = 8;                // Whose other images count in a shared pull's rank.
  int unpausable_prefetches = 2;        // At once, where a pod's pull could not pause them.
  Duration stall_memory = Seconds{10};  // Stuck images tend to come together.
  Bytes same_size = mebibyte / 4;       // Sizes are ranked in steps of this.
  double pause_margin = 3;              // Estimates are rough, so a gain must be this many costs.
  double link_pause_margin = 2;         // The same where its restart will overlap another download.
  double doubt_per_attempt =
      0.5;                  // Each earlier attempt makes a pause for the link this much dearer.
  double probe_margin = 8;  // A probe may find nothing shorter.
  double probe_margin_beside = 2.7;  // In set-up times, where the probe needs to pause nothing.
  Duration lateness = Seconds{6};  // A deadline is this long after the runtime alone would be done.
  Duration quantum = Seconds{2};   // The shortest turn of one tenant before another's.
  int free_turns = 3;              // Shorter turns that a pull may be given, such as its probe.
  Duration longest_stagger = Seconds{2};  // Its size is unknown, and it may be the shortest of all.
  int most_paused = 32;                   // Each holds a lease, so past this pulld stops probing.
  int shortlist = 6;                      // Of namespaces, and of each one's pulls.
  int remembered_pulls = 32;              // Complete ones, in the model of the runtime alone.
  Duration model_period = Seconds{1};     // That model is run again at least this often.
  int most_ranked = 64;                   // More running pulls are ranked only after an inspection.
  int namespaces_per_pull = 4;            // Whose place in line a shared pull can use.

  // The account of what stops cost. It leaves room below the bounds that the docs state.
  Duration time_allowance = Seconds{6};
  double time_share = 0.06;     // Of the pull's own time.
  double bytes_share = 0.45;    // Of its size, where a stop may lose its partial layers.
  double buffered_share = 0.1;  // Likewise, where a stop is sure to lose the parts in memory.
  double extra_requests = 2;    // For each request that the runtime alone would have made.
  double most_spare_requests = 500;

  // Errors.
  Duration first_retry = Seconds{1};
  double retry_factor = 2.5;
  double retry_jitter = 0.2;
  Duration retry_window = Seconds{8};   // Under the kubelet's first back-off.
  Duration outage_memory = Minutes{6};  // Over the kubelet's longest back-off.
  double headway = 0.03;                // This share of an image opens a new retry window.
  int most_fresh_attempts = 5;          // Others' stops can leave a partial layer again.
  int most_runtime_losses = 10;         // The pull may be what crashes the runtime.
  Duration first_runtime_retry = Millis{200};
  Duration runtime_restart = Minutes{1};  // A pull waits at least this long for the runtime.
  Duration first_pre_pull_retry = Seconds{5};
  Duration longest_pre_pull_retry = Minutes{5};

  // Observe-only mode. After an error, the kubelet tries a pod's next login within this time.
  Duration next_login = Millis{250};

  // I/O pressure, as PSI's "full avg10".
  double io_pressure_high = 0.4;
  double io_pressure_low = 0.25;
  int slots_under_io_pressure = 2;
};

}  // namespace pulld::scheduler

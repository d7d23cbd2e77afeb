#pragma once

#include "context.hpp"
#include "node_model.hpp"
#include "pull.hpp"

namespace pulld::scheduler {

// How long things would take, by what the observer has measured.
class Estimates {
 public:
  Estimates(const Context& context, const NodeModel& node) : context_{context}, node_{node} {}

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const Tuning& tuning() const { return context_.tuning; }
  [[nodiscard]] const NodeModel& node() const { return node_; }

  [[nodiscard]] double link_rate() const;
  [[nodiscard]] double path_rate(const Pull& pull) const;
  // The link's best rate flatters it, which adds up over a long time.
  [[nodiscard]] double usual_link_rate() const;
  // These two are the link's rate, unless the registry has been seen to limit it.
  [[nodiscard]] double proven_path_rate(const Pull& pull) const;
  [[nodiscard]] double proven_stream_rate(const Pull& pull) const;
  // What one stream should get beside the others that run; 0 if nothing has been measured.
  [[nodiscard]] double fair_stream_rate(const Pull& pull) const;
  // The least that a stream should have got in the time of this step; 0 likewise.
  [[nodiscard]] double fair_bytes(const Pull& pull, const Step& step) const;
  // A longer silence cannot be put down to the link, whatever the registry.
  [[nodiscard]] Duration longest_fair_step() const;
  // Whether streams carry so little that a trickle cannot be told from a slow link.
  [[nodiscard]] bool crawls(const Capacity& capacity) const;

  // From an attempt's start to its first layer request.
  [[nodiscard]] Duration setup(const Pull& pull) const;
  // For the missing bytes, with the link to itself.
  [[nodiscard]] Duration download_time(const Pull& pull) const;
  // The same, but only by limits that have been proven, a cap on each stream included.
  [[nodiscard]] Duration shortest_time(const Pull& pull) const;
  // The same, if no stream is faster than the fastest so far.
  [[nodiscard]] Duration time_by_streams(const Pull& pull) const;
  [[nodiscard]] double unpack_rate() const;
  // Decompressing and writing keep about two cores busy.
  [[nodiscard]] int unpacks_at_once() const;
  [[nodiscard]] Duration unpack_time(const Pull& pull) const;
  // For the partial layers, if they have to come again.
  [[nodiscard]] Duration refetch_time(const Pull& pull) const;
  // How long a restarted attempt may be silent before its first step.
  [[nodiscard]] Duration resume_time(const Pull& pull) const;
  // How long it may have waited for a manifest or a first byte, which a stop would throw away.
  [[nodiscard]] Duration first_byte_wait(const Pull& pull) const;
  // What a stop would add to the pull's time, if its partial layers can be resumed.
  [[nodiscard]] Duration restart_time(const Pull& pull) const;

 private:
  const Context& context_;
  const NodeModel& node_;
};

}  // namespace pulld::scheduler

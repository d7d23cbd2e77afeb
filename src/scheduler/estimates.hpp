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
  // What one stream should get beside the others that run; 0 if nothing has been measured.
  [[nodiscard]] double fair_stream_rate(const Pull& pull) const;
  // Whether streams carry so little that a trickle cannot be told from a slow link.
  [[nodiscard]] bool crawls(const Capacity& capacity) const;

  // From an attempt's start to its first layer request.
  [[nodiscard]] Duration setup(const Pull& pull) const;
  // For the missing bytes, with the link to itself.
  [[nodiscard]] Duration download_time(const Pull& pull) const;
  [[nodiscard]] Duration unpack_time(const Pull& pull) const;
  // For the partial layers, if they have to come again.
  [[nodiscard]] Duration refetch_time(const Pull& pull) const;
  // How long a restarted attempt may be silent before its first step.
  [[nodiscard]] Duration resume_time(const Pull& pull) const;
  // What a stop would add to the pull's time, if its partial layers can be resumed.
  [[nodiscard]] Duration restart_time(const Pull& pull) const;

 private:
  const Context& context_;
  const NodeModel& node_;
};

}  // namespace pulld::scheduler

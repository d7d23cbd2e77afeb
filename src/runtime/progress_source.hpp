#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pulld/rpc/channel.hpp"
#include "pulld/rpc/reply.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::runtime {

// What one kind of runtime offers beside CRI: a view of a pull's progress, and a place for its
// bytes between attempts. No method calls back from within the call.
class ProgressSource {
 public:
  // The headers go on the PullImage. After an error, the attempt is not sent.
  using Prepared = std::function<void(const rpc::Status&, rpc::Headers)>;
  using Inspected = std::function<void(const std::vector<scheduler::Progress>&)>;
  using Ended = std::function<void(const scheduler::AttemptResult&)>;

  virtual ~ProgressSource() = default;

  // The runtime has come, gone or changed.
  virtual void runtime_changed() = 0;

  // Comes before each attempt. See scheduler::StartAttempt for `from_zero`. After a cancel,
  // `done` does not run.
  virtual rpc::Cancel prepare(scheduler::PullId pull, const Attempt& attempt, bool from_zero,
                              Prepared done) = 0;
  // Leaves out a pull whose attempt has yet to be sent, or has just ended.
  virtual void inspect(const std::vector<scheduler::PullId>& pulls, Inspected done) = 0;
  virtual void attempt_stopped(scheduler::PullId pull) = 0;
  // Adds what it knows to the result. It gives up soon, as a caller waits.
  virtual void attempt_ended(scheduler::PullId pull, scheduler::AttemptResult result,
                             Ended done) = 0;
  virtual void release(scheduler::PullId pull, bool keep_bytes) = 0;

  // See Runtime::hold_layers. A runtime that keeps no bytes has nothing to do.
  virtual void set_disk_reserve(const scheduler::DiskReserve& /*reserve*/) {}
  virtual void hold_layers(const std::string& /*image*/) {}
  virtual void let_go_of_layers(const std::string& /*image*/) {}
  [[nodiscard]] virtual bool has_layers(const std::string& /*image*/) { return false; }

  // For a hand-over. See Runtime::let_go.
  virtual void describe(scheduler::PullId pull, OpenAttempt::Facts& facts) = 0;
  [[nodiscard]] virtual std::vector<PullLease> leases() const { return {}; }
  virtual void inherit(const std::vector<PullLease>& /*leases*/) {}
};

}  // namespace pulld::runtime

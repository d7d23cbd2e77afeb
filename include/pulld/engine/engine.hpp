#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/config/settings.hpp"
#include "pulld/rpc/reply.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/status.hpp"

namespace pulld::engine {

struct Submission {
  std::string request;  // A serialised PullImageRequest, which reaches the runtime as it is.
  rpc::Headers trace;
  std::optional<scheduler::Priority> priority;  // In place of what the rules say.
  bool keeps_trying = false;                    // It is answered only by a success or a refusal.
};

// Feeds the scheduler and carries out its effects. It belongs to the Asio thread, and the
// io_context must not run once it is destroyed. Making it starts the runtime and the pre-pulls.
class Engine {
 public:
  Engine(boost::asio::io_context& io, runtime::Runtime& runtime, telemetry::Telemetry& telemetry,
         config::Settings settings);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Checks the image policy, then queues the pull. Unless the caller withdraws, `respond` runs
  // exactly once, for a refusal even before this returns. It may call the engine.
  scheduler::CallerId submit(Submission submission, rpc::Respond respond);
  // The caller hung up, and gets no answer. An id that is over is ignored.
  void withdraw(scheduler::CallerId caller);
  // Tells the caller that the operator cancelled its pull.
  void cancel(scheduler::CallerId caller);

  // Starts no new pull for this long; zero resumes.
  void pause_admissions(Duration duration);
  // The new rules apply to the callers that wait too. Pre-pulls that had ended start over.
  void reconfigure(config::Settings settings);
  // Answers every caller, now and from now on. Partial downloads stay for the next start.
  void shut_down();

  // Runs after each change of backend().
  void on_backend_change(std::function<void()> changed);

  [[nodiscard]] std::vector<scheduler::PullStatus> status() const;
  [[nodiscard]] scheduler::Summary summary() const;
  [[nodiscard]] const runtime::Backend& backend() const;
  [[nodiscard]] const config::Settings& settings() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pulld::engine

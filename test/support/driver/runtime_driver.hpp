#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pulld/scheduler/inputs.hpp"
#include "support/cri_client.hpp"

namespace pulld::test {

enum class Start { resuming, from_zero };

struct EndedAttempt : scheduler::AttemptResult {
  std::string error;
};

// Lets a test play the scheduler to a runtime::Runtime. Its event loop runs only while one of these
// methods waits. Pulls go by number.
class RuntimeDriver {
 public:
  // Returns once the runtime is reachable.
  explicit RuntimeDriver(const Path& socket);
  RuntimeDriver(const RuntimeDriver&) = delete;
  RuntimeDriver& operator=(const RuntimeDriver&) = delete;
  ~RuntimeDriver();

  void start(int pull, const PullRequest& request, Start start = Start::resuming);
  void stop(int pull);
  void release(int pull, bool keep_bytes);
  EndedAttempt await_end(int pull);

  // Empty if the pull is left out of the answer.
  std::optional<scheduler::Progress> inspect(int pull);
  scheduler::Progress inspect_until(int pull,
                                    const std::function<bool(const scheduler::Progress&)>& wanted);

  // As wait_for(), with the event loop running.
  void await(std::string_view what, const std::function<bool()>& condition);

  // The value of a metric that has no labels.
  [[nodiscard]] double metric(const std::string& name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The bytes that came since the pull began.
Bytes fetched_bytes(const scheduler::Progress& progress);

}  // namespace pulld::test

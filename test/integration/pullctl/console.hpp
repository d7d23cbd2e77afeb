#pragma once

#include <string>
#include <vector>

#include "support/fake_runtime.hpp"
#include "support/pulld.hpp"

namespace pulld::test {

// An operator at a node: the real pulld and pullctl, and a fake runtime.
struct Console {
  explicit Console(const std::string& config = {})
      : pulld{{.runtime_socket = runtime.socket(),
               .config = "registryPullQPS: 0\n" + config,
               .env = {{"STATE_DIRECTORY", state.path().string()}}}} {
    wait_for("the runtime", [this] { return pulld.metric("pulld_runtime_reachable") == 1; });
  }

  [[nodiscard]] Output ctl(const std::vector<std::string>& arguments,
                           const std::string& input = {}) const {
    Command command = pulld.ctl(arguments);
    command.input = input;
    return run(command);
  }

  // A pod's pull. Returns once pulld has it, so that the order of arrival is known.
  Call enqueue(const PullRequest& request) {
    const double before = callers();
    Call call = pulld.client().pull(request);
    wait_for("the caller", [&] { return callers() > before; });
    return call;
  }

  [[nodiscard]] double callers() const { return pulld.metric("pulld_waiting_callers"); }

  TempDir dir;
  TempDir state;
  FakeRuntime runtime{dir / "runtime.sock"};
  Pulld pulld;
};

}  // namespace pulld::test

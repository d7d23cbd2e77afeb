#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "integration/fake_leases.hpp"
#include "support/fake_runtime.hpp"
#include "support/pulld.hpp"

namespace pulld::test {

// Configuration for tests in which neither the pool nor the tokens are the subject.
inline const std::string unlimited = "serializeImagePulls: false\nregistryPullQPS: 0\n";
inline const std::string serial = "serializeImagePulls: true\nregistryPullQPS: 0\n";

// The real pulld in front of a fake runtime.
struct Rig {
  enum class Runtime { cri_only, with_leases };

  explicit Rig(const std::string& config = serial, const Environment& env = {},
               Runtime kind = Runtime::cri_only);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  // Checks that pulld exits cleanly, which is where a sanitizer reports leaks.
  ~Rig();

  Call pull(const std::string& image, const std::string& pod_namespace = "default");
  // Returns once pulld has the call, so that the order of arrival is known.
  Call enqueue(const PullRequest& request);
  void await_callers(std::size_t count) const;
  // No pull starts in between, so one attempt can answer all who ask meanwhile.
  void pause() const;
  void resume() const;
  // Rewrites the file, and returns once pulld has taken or refused it.
  void reload(const std::string& config);
  // The images of all PullImage calls so far, in order.
  [[nodiscard]] std::vector<std::string> started() const;

  TempDir dir;
  FakeRuntime runtime;
  std::optional<FakeLeases> leases;
  Pulld pulld;
};

// How often pulld's own threads have gone to sleep. gRPC's timer threads are left out: they tick
// every second, whatever the program does.
long own_wakeups(pid_t pid);

}  // namespace pulld::test

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "admission.hpp"
#include "pull_request.hpp"
#include "pulld/engine/engine.hpp"

namespace pulld::engine {

struct Logins {
  std::vector<Login> logins;
  std::string problem;   // Why some may be missing.
  bool answered = true;  // False if pulld-watch is not there.
};

// What the engine offers to its parts that pull images of their own accord.
class PullHost {
 public:
  virtual ~PullHost() = default;

  [[nodiscard]] virtual Admission preview(const Submission& submission) = 0;
  // See Engine::submit.
  virtual scheduler::CallerId submit(Submission submission, rpc::Respond respond) = 0;
  virtual void withdraw(scheduler::CallerId caller) = 0;
  // Whether some caller wants the image of this normalised name: one of this pod, or of any.
  [[nodiscard]] virtual bool is_wanted(const std::string& name,
                                       const std::string* pod_uid) const = 0;
  // Calls back once, even within the call. Without a pod, it asks for the node's logins.
  virtual void find_logins(const std::string& image, const std::string& pod_uid,
                           std::function<void(Logins)> done) = 0;
};

// Whether other credentials might get the image. Some registries answer 404 to a stranger.
bool is_refusal_of_login(const rpc::Status& status);

}  // namespace pulld::engine

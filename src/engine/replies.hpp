#pragma once

#include <string_view>
#include <unordered_map>

#include "pulld/rpc/reply.hpp"
#include "pulld/scheduler/effects.hpp"

namespace pulld::engine {

// What the runtime has said about each pull that is not over.
class Replies {
 public:
  void attempt_ended(scheduler::PullId pull, rpc::Reply reply,
                     const scheduler::AttemptResult& result);
  void note(const scheduler::Event& event);
  void forget(scheduler::PullId pull) { pulls_.erase(pull); }

  [[nodiscard]] const rpc::Reply& last(scheduler::PullId pull) const {
    return pulls_.at(pull).last;
  }
  // Whether the pull failed because this registry is down, and never answered it in any other way.
  [[nodiscard]] bool show_outage(const scheduler::Answer& answer, std::string_view registry) const;

 private:
  struct Said {
    rpc::Reply last;
    bool registry_answered = false;
  };

  std::unordered_map<scheduler::PullId, Said> pulls_;
};

}  // namespace pulld::engine

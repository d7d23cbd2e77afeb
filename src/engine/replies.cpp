#include "replies.hpp"

#include <utility>

#include "pulld/runtime/classify.hpp"

namespace pulld::engine {

using scheduler::Outcome;
using scheduler::PullResult;

void Replies::attempt_ended(scheduler::PullId pull, rpc::Reply reply,
                            const scheduler::AttemptResult& result) {
  Said& said = pulls_[pull];
  said.last = std::move(reply);
  said.registry_answered |= result.resolved || (result.outcome != Outcome::transient &&
                                                result.outcome != Outcome::runtime_away);
}

void Replies::note(const scheduler::Event& event) {
  if (std::holds_alternative<scheduler::event::Sized>(event.what) ||
      std::holds_alternative<scheduler::event::Downloaded>(event.what)) {
    pulls_[event.pull].registry_answered = true;
  }
}

bool Replies::show_outage(const scheduler::Answer& answer, std::string_view registry) const {
  // A silence is no proof: it may be a mirror's, or hide a 429 that the runtime waits out.
  return answer.result == PullResult::error && !pulls_.at(answer.pull).registry_answered &&
         runtime::means_outage(last(answer.pull).status, registry);
}

}  // namespace pulld::engine

#include "pull_host.hpp"

#include "pulld/runtime/classify.hpp"

namespace pulld::engine {

bool is_refusal_of_login(const rpc::Status& status) {
  using scheduler::Outcome;
  const Outcome outcome = runtime::classify(status).outcome;
  return outcome == Outcome::unauthorized || outcome == Outcome::forbidden ||
         outcome == Outcome::not_found;
}

}  // namespace pulld::engine

#include "pre_pulls.hpp"

#include <set>

#include "pull_request.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::engine {

void PrePulls::want(const std::vector<std::string>& images) {
  const std::set<std::string> listed{images.begin(), images.end()};
  std::vector<scheduler::CallerId> dropped;
  std::erase_if(wanted_, [&](const auto& entry) {
    if (listed.contains(entry.first)) return false;
    dropped.push_back(entry.second);
    return true;
  });
  for (const scheduler::CallerId caller : dropped) host_.withdraw(caller);

  for (const std::string& image : images) {
    if (!wanted_.try_emplace(image).second) continue;
    const scheduler::CallerId caller =
        host_.submit({.request = anonymous_pull_request(image),
                      .priority = scheduler::Priority::background,
                      .keeps_trying = true},
                     [this, image](const rpc::Reply& reply) { answered(image, reply); });
    // A refusal comes before submit returns.
    if (const auto found = wanted_.find(image); found != wanted_.end()) found->second = caller;
  }
}

void PrePulls::answered(const std::string& image, const rpc::Reply& reply) {
  if (wanted_.erase(image) == 0 || reply.status.ok()) return;
  telemetry::log::warning("pre-pull given up until the next reload",
                          {{"image", image}, {"error", redact(reply.status.message)}});
}

}  // namespace pulld::engine

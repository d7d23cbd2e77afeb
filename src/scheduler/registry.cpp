#include "registry.hpp"

#include "pulld/base/limits.hpp"

namespace pulld::scheduler {
namespace {

void apply_limits(const Context& context, Registry& registry) {
  const auto found = context.policy.registries.find(registry.host);
  registry.limited = found != context.policy.registries.end();
  const RegistryLimits limits = registry.limited ? found->second : RegistryLimits{};
  registry.bucket.reconfigure(context.now, limits.rate);
  registry.max_parallel = limits.max_parallel;
}

}  // namespace

Registry& Registries::acquire(const Context& context, const std::string& host) {
  const auto [entry, is_new] = by_host_.try_emplace(host);
  Registry& registry = entry->second;
  if (is_new) {
    registry.host = host;
    apply_limits(context, registry);
  }
  if (registry.pulls++ == 0) unused_.erase({registry.last_used, host});
  while (unused_.size() > limits::remembered_registries) {
    const auto oldest = by_host_.find(unused_.extract(unused_.begin()).value().second);
    // To forget a bucket would grant a fresh burst.
    if (!oldest->second.limited) by_host_.erase(oldest);
  }
  return registry;
}

void Registries::release(Instant now, Registry& registry) {
  if (--registry.pulls > 0) return;
  registry.last_used = now;
  unused_.emplace(now, registry.host);
}

void Registries::reconfigure(const Context& context) {
  for (auto& [host, registry] : by_host_) apply_limits(context, registry);
}

}  // namespace pulld::scheduler

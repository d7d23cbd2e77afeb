#include "admission.hpp"

#include <algorithm>
#include <cstdint>

#include "pull_request.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"

namespace pulld::engine {
namespace {

std::string shown(const std::string& text) {
  return abridge(text, limits::shown_text_bytes);
}

// Its namespace is unknown, so any rule may cover it.
std::optional<config::Violation> unreadable_violation(const config::Settings& settings) {
  const auto& rules = settings.image_policy;
  if (rules.empty()) return std::nullopt;
  const auto enforcing = std::find_if(rules.begin(), rules.end(), [](const auto& rule) {
    return rule.mode == config::PolicyMode::enforce;
  });
  const std::string& rule = (enforcing == rules.end() ? rules.front() : *enforcing).name;
  return config::Violation{.rule = rule,
                           .enforced = enforcing != rules.end(),
                           .message = "pulld image policy rule \"" + printable(rule) +
                                      "\" allows no request that cannot be parsed"};
}

}  // namespace

Admission admit(scheduler::CallerId caller, const Submission& submission,
                const config::Settings& settings, bool on_containerd) {
  const auto parsed = parse_pull_request(submission.request);
  if (!parsed) {
    // A real merge key starts with a digit.
    return {.request = {.merge_key = "#" + std::to_string(static_cast<std::uint64_t>(caller)),
                        .image = "(unreadable request)",
                        .priority = submission.priority.value_or(scheduler::Priority::normal),
                        .bytes = submission.request.size()},
            .violation = unreadable_violation(settings)};
  }
  const auto& reference = parsed->reference;
  return {.request = {.merge_key = merge_key(*parsed, on_containerd),
                      .image = shown(reference ? parsed->image : redact_name(parsed->image)),
                      .registry = reference ? config::registry_key(settings, *reference) : "",
                      .pod_namespace = shown(parsed->pod.namespace_name),
                      .pod_name = shown(parsed->pod_name),
                      .priority = submission.priority
                                      ? *submission.priority
                                      : config::priority_of(settings, parsed->pod, reference),
                      .by_digest = reference && !reference->digest.empty(),
                      .keeps_trying = submission.keeps_trying,
                      .bytes = submission.request.size()},
          .name = reference ? reference->name : "",
          .violation = config::check_policy(settings, parsed->pod.namespace_name, reference)};
}

}  // namespace pulld::engine

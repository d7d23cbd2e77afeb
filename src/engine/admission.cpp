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

bool has_login(const Credentials& login) {
  return !(login.username.empty() && login.password.empty() && login.auth.empty() &&
           login.identity_token.empty() && login.registry_token.empty());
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

// CRI-O takes the first registry that has a short name, so the policy has to allow them all.
std::optional<config::Violation> check_meanings(const config::Settings& settings,
                                                const PullRequest& request,
                                                const std::vector<image::Reference>& meanings) {
  const std::string& pod_namespace = request.pod.namespace_name;
  if (!request.reference) return config::check_policy(settings, pod_namespace, std::nullopt);
  if (meanings.empty())
    return config::check_unresolved(settings, pod_namespace, *request.reference);
  std::optional<config::Violation> worst;
  for (const image::Reference& meaning : meanings) {
    auto violation = config::check_policy(settings, pod_namespace, meaning);
    if (violation && (!worst || (violation->enforced && !worst->enforced))) {
      worst = std::move(violation);
    }
  }
  return worst;
}

}  // namespace

Admission admit(scheduler::CallerId caller, const Submission& submission,
                const config::Settings& settings, const Naming& naming) {
  const auto parsed = parse_pull_request(submission.request);
  if (!parsed) {
    // A real merge key starts with a digit.
    return {.request = {.merge_key = "#" + std::to_string(static_cast<std::uint64_t>(caller)),
                        .image = "(unreadable request)",
                        .priority = submission.priority.value_or(scheduler::Priority::normal),
                        .bytes = submission.request.size()},
            .violation = unreadable_violation(settings)};
  }
  const auto meanings =
      parsed->reference ? naming.meanings_of(parsed->image) : std::vector<image::Reference>{};
  const auto reference = meanings.empty() ? parsed->reference : meanings.front();
  // Of several registries only the last one's error is told.
  const bool falls_back = meanings.size() == 1 && !submission.prefetch &&
                          submission.secrecy == privacy::Secrecy::none &&
                          !settings.scheduling.observe_only &&
                          config::has_outage_fallback(settings, meanings[0]);
  // Whether a prefetch's attempt is private is settled when it starts, so it needs no key of its
  // own.
  const bool is_private = submission.secrecy != privacy::Secrecy::none && !submission.prefetch;
  return {.request = {.merge_key =
                          merge_key(*parsed, naming.on_containerd) + (is_private ? "private" : ""),
                      .image = shown(reference ? parsed->image : redact_name(parsed->image)),
                      .registry = reference ? config::registry_key(settings, *reference) : "",
                      .pod_namespace = shown(parsed->pod.namespace_name),
                      .pod_name = shown(parsed->pod_name),
                      .priority = submission.priority
                                      ? *submission.priority
                                      : config::priority_of(settings, parsed->pod, reference),
                      .by_digest = reference && !reference->digest.empty(),
                      .keeps_trying = submission.keeps_trying,
                      .for_pod = submission.priority != scheduler::Priority::background,
                      .bytes = submission.prefetch ? 0 : submission.request.size(),
                      .has_login = has_login(parsed->credentials),
                      .pod_uid = shown(parsed->pod_uid),
                      .prefetch = submission.prefetch},
          .name = reference ? reference->name : "",
          .registries = std::max(1, static_cast<int>(meanings.size())),
          .violation = check_meanings(settings, *parsed, meanings),
          .outage_of = falls_back ? std::optional{meanings[0].registry} : std::nullopt};
}

}  // namespace pulld::engine

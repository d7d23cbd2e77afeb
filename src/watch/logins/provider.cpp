#include "provider.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "../document.hpp"

namespace pulld::watch {

bool Provider::serves(const std::string& repository) const {
  return std::ranges::any_of(config_.match_images, [&repository](const std::string& pattern) {
    return matches(pattern, repository);
  });
}

void Provider::get(const std::string& repository, Done done) {
  if (config_.requires_service_account) {
    done(
        Failure{fmt::format("the provider {} needs a service account token, which pulld-watch "
                            "never requests",
                            config_.name)});
  } else if (const Keyring* cached = cache_.find(Instant::clock::now(), repository)) {
    done(*cached);
  } else {
    callers_.push_back({repository, std::move(done)});
    run_unless_covered(repository);
  }
}

void Provider::run_unless_covered(const std::string& repository) {
  if (runs_.size() == limits::parallel_plugin_runs) return;
  for (const auto& [running_for, run] : runs_) {
    if (cache_key(likely_scope_, running_for) == cache_key(likely_scope_, repository)) return;
  }
  const std::string request =
      fmt::format(R"({{"kind":"CredentialProviderRequest","apiVersion":{},"image":{}}})"
                  "\n",
                  json_string(config_.api_version), json_string(repository));
  runs_[repository] = std::make_unique<PluginRun>(
      io_, config_.command, request,
      [this, repository](const Result<std::string>& output) { finish(repository, output); });
}

void Provider::finish(const std::string& repository, const Result<std::string>& output) {
  runs_.erase(repository);
  const Result<ProviderAnswer> answer =
      output ? parse_provider_answer(*output, config_) : output.failure();
  Result<Keyring> logins = Keyring{};
  if (answer) {
    logins = answer->logins;
    likely_scope_ = answer->scope;
    cache_.put(Instant::clock::now(), repository, *answer);
  } else if (output) {
    logins = Failure{fmt::format("the output of {} is of no use: {}", config_.command.program,
                                 answer.problem())};
  } else {
    logins = output.failure();
  }

  const CacheScope scope = answer ? answer->scope : CacheScope::image;
  for (Caller& caller : std::exchange(callers_, {})) {
    if (cache_key(scope, caller.repository) == cache_key(scope, repository)) {
      caller.done(logins);
    } else {
      get(caller.repository, std::move(caller.done));
    }
  }
}

}  // namespace pulld::watch

// A secret never gives a login for any pod, and a provider's program is in its folder.
#include "fuzzer.hpp"
#include "watch/logins/docker_config.hpp"
#include "watch/logins/provider_answer.hpp"

using namespace pulld;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto [text, image] = fuzz::split(fuzz::as_text(data, size), '|');
  const std::string repository = watch::repository_of(image).value_or("docker.io/library/a");
  for (const auto& keyring : {watch::parse_pull_secret(text),
                              watch::parse_docker_config(text, watch::DockerFormat::config_json),
                              watch::parse_docker_config(text, watch::DockerFormat::dockercfg)}) {
    if (!keyring) continue;
    const watch::Keyring some = watch::candidates(*keyring, repository);
    const watch::Keyring found = watch::look_up(some, repository);
    assert(some.size() == limits::logins_per_query ||
           found == watch::look_up(*keyring, repository));
    for (const watch::Login& login : found) assert(!login.for_any_pod);
  }

  if (const auto answer = watch::parse_provider_answer(text, {.api_version = "v1"})) {
    watch::AnswerCache cache;
    const Instant now{std::chrono::hours{1}};
    cache.put(now, repository, *answer);
    assert(cache.find(now, repository) == nullptr || answer->cache_duration > Duration::zero());
  }
  if (const auto providers = watch::parse_provider_config(text, "file", "/bin")) {
    for (const watch::ProviderConfig& provider : *providers) {
      assert(provider.command.program.rfind('/') == 4);
    }
  }
  return 0;
}

#include "watch/logins/provider_answer.hpp"

#include "support/catch.hpp"

namespace pulld::watch {
namespace {

using namespace std::chrono_literals;

Result<ProviderAnswer> answer(const std::string& fields, const std::string& version = "v1") {
  return parse_provider_answer(
      R"({"kind":"CredentialProviderResponse","apiVersion":"v1","auth":{"*.io":{}},)" + fields +
          '}',
      {.api_version = version, .default_cache_duration = 1h});
}

TEST_CASE("an answer that the kubelet would refuse is refused") {
  CHECK_FALSE(answer(R"("cacheKeyType":"Image")", "v1beta1"));
  CHECK_FALSE(answer(R"("cacheKeyType":"Pod")"));
  CHECK_FALSE(answer(R"("cacheKeyType":"Image","cacheDuration":"long")"));
}

TEST_CASE("an answer is cached for the images that its key type covers") {
  const auto [type, same_registry, other_registry] = GENERATE(table<std::string, bool, bool>(
      {{"Image", false, false}, {"Registry", true, false}, {"Global", true, true}}));
  AnswerCache cache;
  cache.put({}, "a.io/x", *answer(R"("cacheKeyType":")" + type + '"'));
  CHECK(cache.find({}, "a.io/x") != nullptr);
  CHECK((cache.find({}, "a.io/y") != nullptr) == same_registry);
  CHECK((cache.find({}, "b.io/x") != nullptr) == other_registry);
}

TEST_CASE("an answer is cached for its own duration, or else the default") {
  const auto [field, lifetime] = GENERATE(table<std::string, Duration>(
      {{"", 1h}, {R"(,"cacheDuration":"90s")", 90s}, {R"(,"cacheDuration":"0s")", 0s}}));
  AnswerCache cache;
  const Instant start{1h};
  cache.put(start, "a.io/x", *answer(R"("cacheKeyType":"Image")" + field));
  CHECK((cache.find(start + lifetime - 1ns, "a.io/x") != nullptr) == (lifetime > 0s));
  CHECK(cache.find(start + lifetime, "a.io/x") == nullptr);
}

TEST_CASE("a full cache drops the answer that expires first") {
  AnswerCache cache;
  for (std::size_t i = 0; i <= limits::cached_plugin_answers; ++i) {
    cache.put(Instant{i * 1ms}, "a.io/" + std::to_string(i), {.cache_duration = 1h});
  }
  CHECK(cache.find({}, "a.io/0") == nullptr);
  CHECK(cache.find({}, "a.io/1") != nullptr);
}

}  // namespace
}  // namespace pulld::watch

#include "ctl/docker_config.hpp"

#include "support/catch.hpp"

namespace pulld::ctl {
namespace {

using test::contains;

std::optional<Credentials> login(const std::string& config, const std::string& name) {
  return find_login(config, "config.json", image::parse_reference(name).value());
}

TEST_CASE("a login goes to its own registry and path only") {
  const std::string config = R"({"auths": {
    "https://index.docker.io/v1/": {"auth": "hub"},
    "registry.test": {"auth": "whole"},
    "registry.test/team": {"auth": "team"},
    "http://Registry.test:5000/v2/": {"auth": "port"},
    "empty.test": {}}})";
  const auto auth = [&](const char* name) {
    return login(config, name).value_or(Credentials{.auth = "none"}).auth;
  };
  CHECK(auth("nginx") == "hub");
  CHECK(auth("registry.test/app") == "whole");
  CHECK(auth("registry.test/team/app") == "team");
  CHECK(auth("registry.test/teammate") == "whole");
  CHECK(auth("registry.test:5000/app") == "port");
  CHECK(auth("registry.test.evil.test/app") == "none");
  CHECK(auth("empty.test/app") == "none");
}

TEST_CASE("every kind of login is read, also after a byte order mark") {
  const auto found = login(
                         "\xEF\xBB\xBF"
                         R"({"auths": {"r.test": {"username": "u", "password": "p",
                           "identitytoken": "i", "registrytoken": "r"}}})",
                         "r.test/app")
                         .value();
  CHECK(found.username + found.password + found.identity_token + found.registry_token == "upir");
}

TEST_CASE("a credential helper is no obstacle to a registry that it does not serve") {
  const std::string helpers = R"("credHelpers": {"other.test": "gcloud", "plain.test": ""})";
  CHECK_FALSE(login("{" + helpers + "}", "r.test/app"));
  CHECK_FALSE(login("{" + helpers + "}", "plain.test/app"));
  CHECK_FALSE(login(R"({"credsStore": "desktop", )" + helpers + "}", "plain.test/app"));
  CHECK(login(R"({"auths": {"r.test": {"auth": "mine"}}, )" + helpers + "}", "r.test/app")
            .value()
            .auth == "mine");
}

TEST_CASE("a file that cannot be used is named, and never quoted") {
  const auto [config, cause] = GENERATE(table<std::string, std::string>({
      {R"({"auths": {"r.test": {"auth": "hunter2)", "not valid JSON, at byte"},
      {"", "not valid JSON"},
      {R"({"auths": {"r.test": "hunter2"}})", "not laid out"},
      {R"({"auths": {"r.test": {"auth": ["hunter2"]}}})", "not laid out"},
      {R"(["hunter2"])", "has no \"auths\""},
      {R"({"auths": {"r.test": {}}, "credsStore": "pass"})", "credential helpers"},
      {R"({"credHelpers": {"r.test": "ecr-login"}})", "credential helpers"},
  }));
  CHECK_THROWS_WITH(login(config, "r.test/app"),
                    contains("config.json") && contains(cause) && !contains("hunter2"));
}

}  // namespace
}  // namespace pulld::ctl

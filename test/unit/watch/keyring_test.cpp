#include "watch/logins/keyring.hpp"

#include "support/catch.hpp"
#include "support/files.hpp"
#include "watch/document.hpp"
#include "watch/logins/docker_config.hpp"

namespace pulld::watch {
namespace {

using Texts = std::vector<std::string>;
using test::contains;

Texts keys_for(const std::string& image, const Texts& keys) {
  Keyring keyring;
  for (const std::string& key : keys) keyring.push_back({.key = key});
  const std::string repository = repository_of(image).value();
  Texts found;
  for (const Login& login : look_up(candidates(keyring, repository), repository)) {
    found.push_back(login.key);
  }
  return found;
}

TEST_CASE("a key matches by the parts of its host, its port and its path") {
  const auto [key, image, expected] = GENERATE(table<std::string, std::string, bool>({
      {"a.example", "a.example/app:1", true},
      {"https://a.example/v2/", "a.example/app", true},
      {"http://a.example/v1/team", "a.example/team/app", true},
      {"*.example", "a.example/app", true},
      {"*.example", "a.b.example/app", false},
      {"*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.eu.amazonaws.com/app", true},
      {"a*.example", "b.example/app", false},
      {"a.example", "a.example.org/app", false},
      {"a.example", "A.example/app", false},
      {"a.example", "a.example:5000/app", false},
      {"a.example:5000", "a.example:5000/app", true},
      {"a.example:*", "a.example:5000/app", false},
      {"[::1]:5000", "[::1]:5000/app", true},
      {"a.example/team", "a.example/teams/app", true},
      {"a.example/team/", "a.example/teams/app", false},
      {"a.example/app:1", "a.example/app:1", false},
      {"docker.io/library", "nginx", true},
      {"https://index.docker.io/v1/", "nginx", true},
      {"https://index.docker.io/v1/", "a.example/app", false},
      {std::string{"a.example\0x", 11}, "a.example/app", false},
  }));
  CAPTURE(key, image);
  CHECK(keys_for(image, {key}).size() == (expected ? 1 : 0));
}

TEST_CASE("the most specific key comes first, and Docker Hub's default only if it is alone") {
  CHECK(keys_for("a.io/b/c", {"*.io", "https://a.io", "a.io/b", "a.io"}) ==
        Texts{"a.io/b", "https://a.io", "a.io", "*.io"});
  CHECK(keys_for("nginx", {"index.docker.io", "docker.io"}) == Texts{"docker.io"});
}

Result<Keyring> secret(const std::string& type, const std::string& key, const std::string& config) {
  return parse_pull_secret(R"({"type":")" + type + R"(","data":{")" + key + R"(":")" +
                           encode_base64(config) + R"("}})");
}

TEST_CASE("both kinds of pull secret are read, and no other") {
  const std::string logins = R"({"a":{"username":"x","password":"y","auth":"dTpwOnE="},)"
                             R"("b":{"Username":"x","Password":"y"}})";
  const Keyring expected{{"a", "u", "p:q"}, {"b", "x", "y"}};
  CHECK(*secret("kubernetes.io/dockercfg", ".dockercfg", logins) == expected);
  const std::string config = R"({"auths":)" + logins + '}';
  CHECK(*secret("kubernetes.io/dockerconfigjson", ".dockerconfigjson", config) == expected);
  CHECK(secret("Opaque", ".dockerconfigjson", config)->empty());
  CHECK_THAT(secret("kubernetes.io/dockercfg", ".dockercfg", R"({"a":{"auth":"dQ=="}})").problem(),
             contains("username:password"));
}

TEST_CASE("the node's logins are those of the first valid file") {
  const test::TempDir dir;
  Texts paths = docker_config_paths(dir / "root", dir / "home");
  std::erase_if(paths,
                [&dir](const std::string& path) { return !path.starts_with(dir.path().string()); });
  CHECK(read_node_logins(paths)->empty());
  test::write_file(dir / "root/config.json", "{");
  CHECK_THAT(read_node_logins(paths).problem(), contains("root/config.json"));
  test::write_file(dir / "root/.dockercfg", R"({"old":{}})");
  CHECK(*read_node_logins(paths) == Keyring{{.key = "old", .for_any_pod = true}});
  test::write_file(dir / "home/.docker/config.json", R"({"auths":{"new":{}}})");
  CHECK(*read_node_logins(paths) == Keyring{{.key = "new", .for_any_pod = true}});
}

}  // namespace
}  // namespace pulld::watch

#include "engine/pull_request.hpp"

#include <set>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/wire.hpp"

namespace pulld::engine {
namespace {

using test::wire::field;
using test::wire::map_field;

std::string spec(const std::string& image, const std::string& more = "") {
  return field(1, field(1, image) + more);
}

std::string auth(const std::string& fields) {
  return field(2, fields);
}

std::string pod(const std::string& name, const std::string& in, const std::string& more = "") {
  return field(3, field(1, field(1, name) + field(2, "uid-" + name) + field(3, in)) + more);
}

PullRequest parsed(const std::string& bytes) {
  return parse_pull_request(bytes).value();
}

std::string key(const std::string& bytes, bool on_containerd) {
  return merge_key(parsed(bytes), on_containerd);
}

TEST_CASE("a request gives its image, pod and credentials") {
  const PullRequest request = parsed(
      spec("nginx:1") +
      auth(field(1, "me") + field(2, "pw") + field(3, "b64") + field(5, "id") + field(6, "reg")) +
      pod("web", "shop", map_field(6, {{"app", "web"}}) + map_field(7, {{"note", "x"}})));
  CHECK(request.image == "nginx:1");
  CHECK(request.reference.value().name == "docker.io/library/nginx:1");
  CHECK(request.pod_name == "web");
  CHECK(request.pod.namespace_name == "shop");
  CHECK(request.pod.labels == config::StringMap{{"app", "web"}});
  CHECK(request.pod.annotations == config::StringMap{{"note", "x"}});
  const Credentials& secrets = request.credentials;
  CHECK(std::vector{secrets.username, secrets.password, secrets.auth, secrets.identity_token,
                    secrets.registry_token} ==
        std::vector<std::string>{"me", "pw", "b64", "id", "reg"});
}

TEST_CASE("odd requests are read as the runtime would read them") {
  CHECK(parsed("").image.empty());
  CHECK_FALSE(parsed(spec("Not A Name")).reference);
  CHECK(parsed(spec("app") + pod("p", "n", map_field(7, {{"\xff", "\xc0"}}))).image == "app");
  // Or a policy would check one name and the runtime pull the other.
  CHECK(parsed(spec("allowed") + spec("denied")).image == "denied");
  CHECK(parsed(pod("p", "n", map_field(6, {{"k", "first"}}) + map_field(6, {{"k", "last"}})))
            .pod.labels.at("k") == "last");
}

TEST_CASE("bytes that are no message do not parse") {
  const std::string whole = spec("nginx");
  CHECK_FALSE(parse_pull_request(whole.substr(0, whole.size() - 1)));
  CHECK_FALSE(parse_pull_request("\xff\xff\xff"));
}

TEST_CASE("pods of one namespace share a pull, whatever else they differ in") {
  const bool on_containerd = GENERATE(false, true);
  const std::string login = auth(field(1, "me") + field(2, "pw"));
  CHECK(key(spec("app:1", map_field(2, {{"seen", "1"}})) + login +
                pod("a", "shop", map_field(7, {{"seen", "1"}}) + field(2, "host-a")),
            on_containerd) == key(spec("app:1") + login + pod("b", "shop"), on_containerd));
}

TEST_CASE("whatever can change the outcome keeps pulls apart") {
  const bool on_containerd = GENERATE(false, true);
  const std::string app = spec("app:1");
  const auto annotated = [](const std::string& handler) {
    return pod("", "", map_field(7, {{"io.containerd.cri.runtime-handler", handler}}));
  };
  std::vector<std::string> requests{app,
                                    spec("app:2"),
                                    app + auth(""),
                                    app + auth(field(1, "ab") + field(2, "c")),
                                    app + auth(field(1, "a") + field(2, "bc")),
                                    app + auth(field(99, "x")),
                                    spec("app:1", field(19, "x")),
                                    spec("app:1", field(19, "x")) + pod("", ""),
                                    spec("app:1", field(20, "x")),
                                    app + annotated("x"),
                                    app + annotated(""),
                                    app + field(20, "x")};
  for (int number = 1; number <= 6; ++number) requests.push_back(app + auth(field(number, "x")));

  std::set<std::string> keys;
  for (const std::string& request : requests) keys.insert(key(request, on_containerd));
  CHECK(keys.size() == requests.size());
}

TEST_CASE("only on containerd do names merge across spellings and namespaces") {
  const std::string first = spec("nginx") + pod("a", "shop");
  const std::string second = GENERATE(spec("docker.io/library/nginx:latest") + pod("a", "shop"),
                                      spec("nginx", field(18, "nginx")) + pod("a", "shop"),
                                      spec("nginx") + pod("a", "bank"), make_pull_request("nginx"));
  CHECK(key(first, true) == key(second, true));
  CHECK(key(first, false) != key(second, false));
}

TEST_CASE("a name cannot run into the next part of the key") {
  CHECK(key(spec("ab") + pod("p", "c"), false) != key(spec("a") + pod("p", "bc"), false));
  CHECK(key(spec("Not A Name"), true) != key(spec("Nor This"), true));
}

}  // namespace
}  // namespace pulld::engine

#include "pulld/config/rules.hpp"

#include "support/catch.hpp"
#include "texts.hpp"

using namespace pulld;
using namespace pulld::config;
using namespace pulld::test;
using image::parse_reference;
using scheduler::Priority;

namespace {

std::string digest() {
  return "@sha256:" + std::string(64, 'a');
}

StringMap from(const std::string& source) {
  return {{"kubernetes.io/config.source", source}};
}

}  // namespace

TEST_CASE("by default only system namespaces are critical") {
  const auto priority = [](const Pod& pod) { return priority_of({}, pod, parse_reference("a")); };
  for (const char* name : {"kube-system", "calico-system", "cilium", "kube-flannel"}) {
    CHECK(priority({name}) == Priority::critical);
  }
  CHECK(priority({}) == Priority::normal);
  CHECK(priority({"kube-system-2"}) == Priority::normal);
  CHECK(priority({"default", {{"priority", "Critical"}}, from("file")}) == Priority::normal);
}

TEST_CASE("the first rule whose conditions all hold gives the priority") {
  const Settings settings = settings_of(pulld_file(R"(
priorityRules:
  - {priority: Background, namespaces: [kube-system, "batch-*"], labels: {app: "log*", tier: b}}
  - {priority: Critical, images: ["quay.io/storage/*"]}
  - {priority: Critical, staticPod: true}
  - {priority: Background, annotations: {example.com/lazy: "*"}, staticPod: false}
)"));
  const auto priority = [&settings](const Pod& pod, const std::string& name = "app") {
    return priority_of(settings, pod, parse_reference(name));
  };
  const StringMap labels{{"app", "logger"}, {"tier", "b"}, {"other", "c"}};
  CHECK(priority({"kube-system", labels}) == Priority::background);
  CHECK(priority({"kube-system", {{"app", "logger"}}}) == Priority::critical);
  CHECK(priority({"batch-7", labels}, "quay.io/storage/csi") == Priority::background);
  CHECK(priority({"web", labels}, "quay.io/storage/csi") == Priority::critical);
  CHECK(priority({"web", labels}, "Not A Name") == Priority::normal);
  CHECK(priority({"web", {}, from("file")}) == Priority::critical);
  CHECK(priority({"web", {}, from("http")}) == Priority::critical);
  CHECK(priority({"web", from("file"), from("api")}) == Priority::normal);
  CHECK(priority({"web", {}, {{"example.com/lazy", ""}}}) == Priority::background);
}

TEST_CASE("a pull has to pass every policy rule that covers its namespace") {
  const Settings settings = settings_of(pulld_file(R"(
imagePolicy:
  - {name: no-latest, mode: Audit, deny: ["*:latest"]}
  - name: ours
    exceptNamespaces: [kube-system]
    allow: ["corp.example/*", nginx]
    deny: ["corp.example/old/*"]
  - {name: exact, namespaces: ["prod-*"], requireDigest: true}
)"));
  const auto verdict = [&settings](const std::string& name_space, const std::string& name) {
    const auto violation = check_policy(settings, name_space, parse_reference(name));
    if (!violation) return std::string{"allowed"};
    return violation->rule + (violation->enforced ? "" : " (audit)");
  };
  CHECK(verdict("web", "corp.example/app:1") == "allowed");
  CHECK(verdict("web", "index.docker.io/library/nginx:1") == "allowed");
  CHECK(verdict("web", "corp.example/app") == "no-latest (audit)");
  CHECK(verdict("web", "redis") == "ours");
  CHECK(verdict("", "redis:7") == "ours");
  CHECK(verdict("web", "CORP.example/old/app:1") == "ours");
  CHECK(verdict("kube-system", "redis:7") == "allowed");
  CHECK(verdict("prod-eu", "nginx:1") == "exact");
  CHECK(verdict("prod-eu", "nginx:1" + digest()) == "allowed");
  CHECK(verdict("prod-eu", "redis" + digest()) == "ours");
  CHECK(verdict("kube-system", "Not A Name") == "ours");

  CHECK(check_policy(settings, "web", parse_reference("redis:7")).value().message ==
        "pulld image policy rule \"ours\" refuses this pull: "
        "docker.io/library/redis:7 is not on the allow list");
  CHECK_FALSE(check_policy({}, "web", std::nullopt));
}

TEST_CASE("another spelling of a registry gains nothing and escapes nothing") {
  const Settings settings = settings_of(pulld_file(R"(
priorityRules:
  - {priority: Critical, images: ["10.0.0.*/*", "quay.io/*"]}
  - {priority: Background, images: ["docker.io/*"]}
pinnedImages: ["10.0.0.*/*"]
imagePolicy:
  - {name: denies, namespaces: [d], deny: ["docker.io/*"]}
  - {name: allows, namespaces: [a], allow: ["docker.io/*", "10.0.0.*/*"]}
)"));
  for (const char* name : {"registry-1.docker.io/library/nginx", "docker.io:443/library/nginx"}) {
    CAPTURE(name);
    CHECK(check_policy(settings, "d", parse_reference(name)));
    CHECK(check_policy(settings, "a", parse_reference(name)));
    CHECK(priority_of(settings, {}, parse_reference(name)) == Priority::background);
  }
  CHECK(check_policy(settings, "d", parse_reference("docker.io./library/nginx")));

  const bool address = GENERATE(true, false);
  const std::string name = address ? "10.0.0.7/app:1" : "10.0.0.other.example/app:1";
  CHECK(check_policy(settings, "a", parse_reference(name)).has_value() != address);
  CHECK((priority_of(settings, {}, parse_reference(name)) == Priority::critical) == address);
  CHECK(is_pinned(settings, name) == address);
}

TEST_CASE("the spellings of a registry share its limits, unless each has its own") {
  const Settings settings = settings_of(pulld_file(R"(
registryLimits:
  docker.io: {registryPullQPS: 1}
  a.example:443: {registryPullQPS: 2}
  b.example: {registryPullQPS: 3}
  b.example:443: {registryPullQPS: 4}
)"));
  const auto key = [&settings](const std::string& host) {
    return registry_key(settings, parse_reference(host + "/app").value());
  };
  CHECK(key("registry-1.docker.io:443") == "docker.io");
  CHECK(key("A.example") == "a.example:443");
  CHECK(key("b.example") == "b.example");
  CHECK(key("b.example:443") == "b.example:443");
  CHECK(key("b.example:0443") == "b.example");
  CHECK(key("docker.io:5000") == "docker.io:5000");
  CHECK(key("[fd00:0::1]:05000") == "[fd00::1]:5000");
}

TEST_CASE("a drop-in's policy rules merge by name, and only an empty list removes them") {
  const std::string base = pulld_file(R"(
imagePolicy:
  - {name: first, mode: Audit, deny: [miner], requireDigest: true}
  - {name: second, deny: [redis]}
)");
  const auto merged = [&base](const std::string& policy) {
    return settings_of(parse_texts({base, pulld_file("imagePolicy: " + policy)}));
  };
  CHECK(merged("[{name: third, allow: [nginx]}, {name: first, mode: null, allow: [app]},"
               " {name: second, deny: [mysql]}]") == settings_of(pulld_file(R"(
imagePolicy:
  - {name: first, allow: [app], deny: [miner], requireDigest: true}
  - {name: second, deny: [mysql]}
  - {name: third, allow: [nginx]}
)")));
  CHECK(merged("\n#  - {name: third}") == settings_of(base));
  CHECK(merged("[]").image_policy.empty());
}

TEST_CASE("an image is pinned by a tag or a digest that matches") {
  const Settings settings = settings_of(pulld_file("pinnedImages: [busybox, 'quay.io/app:1.*']"));
  CHECK(is_pinned(settings, "docker.io/library/busybox:1.37"));
  CHECK(is_pinned(settings, "docker.io/library/busybox" + digest()));
  CHECK(is_pinned(settings, "quay.io/app:1.2"));
  CHECK_FALSE(is_pinned(settings, "quay.io/app:2.0"));
  CHECK_FALSE(is_pinned(settings, "quay.io/app" + digest()));
  CHECK_FALSE(is_pinned(settings, "<none>:<none>"));
  CHECK_FALSE(is_pinned({}, "docker.io/library/busybox:1.37"));
}

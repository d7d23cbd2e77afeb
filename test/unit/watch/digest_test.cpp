#include "watch/pods/digest.hpp"

#include <fmt/core.h>

#include "support/catch.hpp"

namespace pulld::watch {
namespace {

using Images = std::vector<NeededImage>;
using Kind = PodDigest::Kind;
using test::contains;

constexpr const char* one_container = R"("containers":[{"name":"a","image":"a"}])";

ObjectText object(const std::string& text, std::size_t limit = limits::api_object_bytes) {
  ObjectText result{limit};
  result.append(text);
  return result;
}

std::string pod_json(const std::string& spec, const std::string& status,
                     const std::string& metadata) {
  return fmt::format(R"({{"metadata":{{"name":"web","namespace":"shop","uid":"u",)"
                     R"("resourceVersion":"7"{}}},"spec":{{{}}},"status":{{{}}}}})",
                     metadata.empty() ? "" : ',' + metadata, spec, status);
}

PodDigest digest(const std::string& spec, const std::string& status = "",
                 const std::string& metadata = "") {
  return read_list_item(object(pod_json(spec, status, metadata))).pod;
}

TEST_CASE("images come in the order of need, each once, as the kubelet names them") {
  const PodDigest pod = digest(R"("priority":-5,
      "ephemeralContainers":[{"name":"e","image":"debug:1"}],
      "containers":[{"name":"a","image":"host:5000/app"},
                    {"name":"b","image":"init:latest","imagePullPolicy":"Always"},
                    {"name":"c","image":"local","imagePullPolicy":"Never"},
                    {"name":"d","image":"Not Valid"}],
      "initContainers":[{"name":"i","image":"init"},
                        {"name":"s","image":"sidecar:2","restartPolicy":"Always"}],
      "volumes":[{"emptyDir":{}},{"image":{"reference":"model:3","pullPolicy":"Always"}},
                 {"image":{"reference":"data","pullPolicy":"Never"}}])");
  CHECK(pod.kind == Kind::live);
  CHECK(pod.id == PodName{"u", "shop", "web"});
  CHECK(pod.needs.priority == -5);
  CHECK(pod.needs.images == Images{{"model:3", true},
                                   {"init:latest", true},
                                   {"sidecar:2"},
                                   {"host:5000/app:latest"},
                                   {"debug:1"}});
}

TEST_CASE("an image with a digest gets no tag") {
  const std::string name = "a@sha256:" + std::string(64, '0');
  CHECK(digest(R"("containers":[{"image":")" + name + R"("}])").needs.images == Images{{name}});
}

TEST_CASE("a container that was created needs no image, and neither do the volumes") {
  const auto images = [](const std::string& status) {
    return digest(R"("volumes":[{"image":{"reference":"v:1"}}],
                     "initContainers":[{"name":"i","image":"i:1"}],
                     "containers":[{"name":"a","image":"a:1"}])",
                  R"("initContainerStatuses":[{"name":"i",)" + status + "}]")
        .needs.images;
  };
  CHECK(images(R"("imageID":"","state":{"waiting":{}},"lastState":{})").size() == 3);
  for (const char* status :
       {R"("containerID":"c")", R"("imageID":"i")", R"("state":{"running":{"startedAt":"t"}})",
        R"("state":{"terminated":{}})", R"("lastState":{"terminated":{}})"}) {
    CAPTURE(status);
    CHECK(images(status) == Images{{"a:1"}});
  }
}

TEST_CASE("a pod has ended when it is being deleted, has failed or has succeeded") {
  CHECK(digest(one_container, "", R"("deletionTimestamp":"t")").kind == Kind::ended);
  CHECK(digest(one_container, R"("phase":"Failed")").kind == Kind::ended);
  CHECK(digest(one_container, R"("phase":"Succeeded")").kind == Kind::ended);
  CHECK(digest(one_container, R"("phase":"Running")", R"("deletionTimestamp":null)").kind ==
        Kind::live);
}

TEST_CASE("a mirror pod stays one when it fails") {
  const PodDigest pod = digest(one_container, R"("phase":"Failed")",
                               R"("annotations":{"kubernetes.io/config.mirror":"hash"})");
  CHECK(pod.kind == Kind::mirror);
  CHECK(pod.static_uid == "hash");
}

TEST_CASE("long and forged labels and annotations are left out") {
  const std::string fits(limits::pod_label_value_bytes, 'x');
  const std::string metadata = fmt::format(
      R"("labels":{{"app":"shop"}},"annotations":{{"kubernetes.io/config.source":"file",)"
      R"("long":"{0}x","a":"{0}","b":"{0}","c":"{0}","d":"{0}",)"
      R"("io.containerd.cri.runtime-handler":"{0}"}})",
      fits);
  const PodNeeds needs = digest(one_container, "", metadata).needs;
  CHECK(needs.labels == Pairs{{"app", "shop"}});
  CHECK(needs.annotations ==
        Pairs{{"a", fits}, {"b", fits}, {"c", fits}, {"io.containerd.cri.runtime-handler", fits}});
  CHECK(digest(R"("containers":[])", "", metadata).needs == PodNeeds{});
}

TEST_CASE("a secret's name cannot lead to another path") {
  const PodDigest pod = digest(R"("containers":[],"imagePullSecrets":[
      {"name":"one"},{},{"name":".."},{"name":"../../other/secrets/theirs"},{"name":"two"}])");
  CHECK(pod.pull_secrets == std::vector<std::string>{"one", "two"});
}

TEST_CASE("a huge pod still tells its name, its version and its deletion") {
  const std::string spec = R"("containers":[{"args":[")" + std::string(999, 'x') + R"("]}])";
  const PodUpdate update = read_list_item(object(pod_json(spec, "", ""), 200));
  CHECK_THAT(update.problem, contains("over the limit of 200"));
  CHECK(update.pod.kind == Kind::unreadable);
  CHECK(update.pod.id.uid == "u");
  CHECK(update.pod.needs.priority == INT32_MIN);
  CHECK(update.resource_version == "7");
  CHECK(read_list_item(object(pod_json(spec, "", R"("deletionTimestamp":"t")"), 200)).pod.kind ==
        Kind::ended);
}

TEST_CASE("a malformed event has a problem, and is no live pod") {
  const std::string line =
      GENERATE(as<std::string>{}, "junk", "[]", R"({"type":"NEW","object":{}})",
               R"({"type":"ADDED","object":{"metadata":7}})",
               R"({"type":"ADDED","object":)" + pod_json(R"("containers":"a")", "", "") + '}');
  const PodUpdate update = read_watch_event(object(line));
  CHECK_FALSE(update.problem.empty());
  CHECK(update.pod.kind == Kind::unreadable);
}

}  // namespace
}  // namespace pulld::watch

#include "support/cluster/cluster.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "support/node/layers.hpp"

namespace pulld::test {
namespace {

using nlohmann::json;

std::string collection(const std::string& in_namespace, const std::string& resource) {
  return fmt::format("/api/v1/namespaces/{}/{}", in_namespace, resource);
}

std::string target_of(const PodName& pod) {
  return collection(pod.pod_namespace, "pods") + '/' + pod.name;
}

HttpsRequest creation(const std::string& target, const std::string& name,
                      json fields = json::object()) {
  fields["metadata"]["name"] = name;
  return {.method = "POST", .target = target, .body = fields.dump()};
}

json pod_spec(const PodSpec& pod) {
  // The node has no network plugin, and there is no reason to wait for a container to end.
  json spec{{"nodeName", node_name},
            {"hostNetwork", true},
            {"terminationGracePeriodSeconds", 1},
            {"enableServiceLinks", false},
            {"priorityClassName", pod.priority_class},
            {"nodeSelector", pod.node_selector}};
  for (std::size_t i = 0; i < pod.init.size(); ++i) {
    spec["initContainers"][i] = {{"name", fmt::format("init-{}", i)},
                                 {"image", pod.init[i].image},
                                 {"command", {"/busybox", "sh", "-c", pod.init[i].script}}};
  }
  for (std::size_t i = 0; i < pod.images.size(); ++i) {
    spec["containers"][i] = {{"name", fmt::format("main-{}", i)},
                             {"image", pod.images[i]},
                             {"imagePullPolicy", pod.pull_policy}};
  }
  if (!pod.pull_secret.empty()) spec["imagePullSecrets"][0]["name"] = pod.pull_secret;
  if (!pod.config_map.empty()) {
    spec["volumes"][0] = {{"name", "data"}, {"configMap", {{"name", pod.config_map}}}};
    spec["containers"][0]["volumeMounts"][0] = {{"name", "data"}, {"mountPath", "/data"}};
  }
  return spec;
}

}  // namespace

std::string Cluster::must(const HttpsRequest& request) const {
  const HttpResponse response = ask(request);
  if (response.status / 100 == 2) return response.body;
  throw std::runtime_error(fmt::format("{} {} got status {}: {}", request.method, request.target,
                                       response.status, response.body));
}

bool Cluster::exists(const std::string& target) const {
  const int status = ask({.target = target}).status;
  if (status == 200 || status == 404) return status == 200;
  throw std::runtime_error(fmt::format("GET {} got status {}", target, status));
}

void Cluster::create_namespace(const std::string& name) const {
  must(creation("/api/v1/namespaces", name));
}

void Cluster::create_priority_class(const std::string& name, int value) const {
  must(creation("/apis/scheduling.k8s.io/v1/priorityclasses", name, {{"value", value}}));
}

void Cluster::create_config_map(const std::string& in_namespace, const std::string& name) const {
  must(creation(collection(in_namespace, "configmaps"), name));
}

void Cluster::create_pull_secret(const std::string& in_namespace, const std::string& name,
                                 const std::string& registry_host, const std::string& login) const {
  json config;
  config["auths"][registry_host]["auth"] = base64(login);
  must(creation(collection(in_namespace, "secrets"), name,
                {{"type", "kubernetes.io/dockerconfigjson"},
                 {"stringData", {{".dockerconfigjson", config.dump()}}}}));
  let_node_read_secret(in_namespace, name);
}

// The Node authorizer may learn of a pod after the kubelet does, which then pulls without the
// secret and backs off. An earlier pod that refers to the secret, and is turned down, prevents
// that.
void Cluster::let_node_read_secret(const std::string& in_namespace, const std::string& name) const {
  create_pod({.name = "refers-to-" + name,
              .pod_namespace = in_namespace,
              .images = {"127.0.0.1/none"},
              .pull_policy = "Never",
              .pull_secret = name,
              .node_selector = {{"runs", "nowhere"}}});
  json review;
  review["spec"] = {{"user", "system:node:" + node_name}, {"groups", {"system:nodes"}}};
  review["spec"]["resourceAttributes"] = {
      {"verb", "get"}, {"resource", "secrets"}, {"namespace", in_namespace}, {"name", name}};
  const HttpsRequest request{.method = "POST",
                             .target = "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                             .body = review.dump()};
  wait_for("the Node authorizer",
           [&] { return json::parse(must(request)).at("status").value("allowed", false); });
}

PodName Cluster::create_pod(const PodSpec& spec) const {
  must(creation(collection(spec.pod_namespace, "pods"), spec.name, {{"spec", pod_spec(spec)}}));
  return {spec.name, spec.pod_namespace};
}

void Cluster::label_pod(const PodName& pod, const std::string& key,
                        const std::string& value) const {
  json patch;
  patch["metadata"]["labels"][key] = value;
  must({.method = "PATCH",
        .target = target_of(pod),
        .content_type = "application/merge-patch+json",
        .body = patch.dump()});
}

void Cluster::delete_pod(const PodName& pod) const {
  must({.method = "DELETE", .target = target_of(pod)});
}

void Cluster::force_delete_pods(const std::string& in_namespace) const {
  must({.method = "DELETE",
        .target = collection(in_namespace, "pods"),
        .body = R"({"gracePeriodSeconds":0})"});
}

bool Cluster::has_pod(const PodName& pod) const {
  return exists(target_of(pod));
}

bool Cluster::has_node() const {
  return exists("/api/v1/nodes/" + node_name);
}

void Cluster::delete_node() const {
  must({.method = "DELETE", .target = "/api/v1/nodes/" + node_name});
}

std::string Cluster::phase_of(const PodName& pod) const {
  return json::parse(must({.target = target_of(pod)})).at("status").at("phase");
}

std::vector<PodEvent> Cluster::events_of(const PodName& pod) const {
  const json list =
      json::parse(must({.target = collection(pod.pod_namespace, "events") +
                                  "?fieldSelector=involvedObject.name%3D" + pod.name}));
  std::vector<PodEvent> events;
  for (const json& event : list.at("items")) {
    events.push_back({event.at("reason"), event.at("message")});
  }
  return events;
}

std::map<std::string, int> Cluster::requests_beside_kubelet() const {
  std::map<std::string, int> counts;
  std::istringstream lines{audit_log()};
  // A last line without its end is still being written.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    if (line.find(R"("userAgent":"kubelet/)") != std::string::npos) continue;
    const json request = json::parse(line);
    ++counts[request.value("verb", "") + ' ' +
             request.value("objectRef", json::object()).value("resource", "")];
  }
  return counts;
}

}  // namespace pulld::test

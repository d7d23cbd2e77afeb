// What a real control plane makes of the chart.

#include <set>
#include <sstream>

#include "helm.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"

namespace pulld::test {
namespace {

// A control plane whose nodes have no kubelet, so the test says how each pod is doing.
class PaperCluster : public ControlPlane {
 public:
  PaperCluster() { start_controllers("daemonset,job,garbagecollector"); }

  // A line for each pod with this label, from a JSONPath template.
  [[nodiscard]] std::multiset<std::string> pods(const std::string& label,
                                                const std::string& fields) const {
    std::istringstream lines{kubectl({"-n", "pulld", "get", "pods", "-l", label, "-o",
                                      "jsonpath={range .items[*]}" + fields + R"({"\n"}{end})"})};
    std::multiset<std::string> found;
    for (std::string line; std::getline(lines, line);) found.insert(line);
    return found;
  }

  // The one pod with this label that is meant for the node, once there is one.
  [[nodiscard]] std::string pod_for(const std::string& label, const std::string& node) const {
    std::string name;
    wait_for("a pod for " + node, [&] {
      for (const std::string& line : pods(label, node_of_pod + " {.metadata.name}")) {
        if (line.starts_with(node + ' ')) name = line.substr(node.size() + 1);
      }
      return !name.empty();
    });
    return name;
  }

  void set_status(const std::string& pod, const std::string& status) const {
    REQUIRE(ask({.method = "PATCH",
                 .target = "/api/v1/namespaces/pulld/pods/" + pod + "/status",
                 .content_type = "application/merge-patch+json",
                 .body = R"({"status":)" + status + '}'})
                .status == 200);
  }

  void set_ready(const std::string& pod, const std::string& since = "2020-01-01T00:00:00Z") const {
    set_status(pod, R"({"phase":"Running","conditions":[{"type":"Ready","status":"True",
                        "lastTransitionTime":")" +
                        since + "\"}]}");
  }

  // A field of the Job's pod that has not ended, once there is one.
  [[nodiscard]] std::string job_field(const std::string& path) const {
    const std::string pending = "Pending ";
    std::string value;
    wait_for("the Job's pod", [&] {
      for (const std::string& line :
           pods("app.kubernetes.io/component=uninstall", "{.status.phase} " + path)) {
        if (line.starts_with(pending)) value = line.substr(pending.size());
      }
      return !value.empty();
    });
    return value;
  }

  void end_job_pod(int exit_code) const {
    const std::string phase = exit_code == 0 ? "Succeeded" : "Failed";
    set_status(job_field("{.metadata.name}"), R"({"phase":")" + phase + R"(","containerStatuses":[
        {"name":"uninstall","state":{"terminated":{"exitCode":)" +
                                                  std::to_string(exit_code) + "}}}]}");
  }

  // Runs the next Job's command as its pod would, with the token of the Job's service account.
  [[nodiscard]] Output run_job() const {
    const Path account = "/run/secrets/kubernetes.io/serviceaccount";
    write_file(account / "namespace", "pulld");
    write_file(account / "ca.crt", read_file(authority()));
    write_file(account / "token", kubectl({"-n", "pulld", "create", "token",
                                           job_field("{.spec.serviceAccountName}")}));
    Command job{.argv = {source_dir() / "deploy/packaging/image/installer/pulld-uninstall"},
                .env = {{"KUBERNETES_SERVICE_HOST", "127.0.0.1"},
                        {"KUBERNETES_SERVICE_PORT", std::to_string(port)}}};
    std::istringstream arguments{job_field("{.spec.containers[0].args[*]}")};
    for (std::string word; arguments >> word;) job.argv.push_back(word);
    Output output = run(job);
    end_job_pod(output.status);
    return output;
  }

  static inline const std::string node_of_pod =
      "{.spec.affinity.nodeAffinity.*.nodeSelectorTerms[0].matchFields[0].values[0]}";
};

bool have_paper_cluster() {
  return have_cluster("the chart on an API server") &&
         have({"helm", "kube-controller-manager", "curl", "jq"}, "the chart on an API server");
}

const std::string installers = "app.kubernetes.io/component=installer";
const std::string removers = "app.kubernetes.io/component=remover";

void add_monitoring_resources(const ControlPlane& cluster) {
  for (const auto& [kind, plural] :
       {std::pair<std::string, std::string>{"PodMonitor", "podmonitors"},
        {"PrometheusRule", "prometheusrules"}}) {
    const std::string name = plural + ".monitoring.coreos.com";
    std::string definition = "metadata: {name: " + name;
    definition.append("}\nspec:\n  names: {kind: ")
        .append(kind)
        .append(", plural: ")
        .append(plural);
    definition += R"(}
  group: monitoring.coreos.com
  scope: Namespaced
  versions:
    - {name: v1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
)";
    REQUIRE(cluster
                .ask({.method = "POST",
                      .target = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                      .content_type = "application/yaml",
                      .body = definition})
                .status == 201);
    static_cast<void>(cluster.kubectl({"wait", "--for=condition=Established", "crd", name}));
  }
}

TEST_CASE("each node that can run pulld gets one installer, that of its first class") {
  if (!have_paper_cluster()) return left_out();
  const PaperCluster cluster;
  add_monitoring_resources(cluster);
  add_node_object(cluster, "plain", {"kubernetes.io/arch=arm64"});
  add_node_object(cluster, "both", {"gpu=yes", "size=large", "spot=yes"});
  add_node_object(cluster, "half", {"gpu=yes", "spot=yes"});
  add_node_object(cluster, "windows", {"kubernetes.io/os=windows", "spot=yes"});
  add_node_object(cluster, "fargate", {"eks.amazonaws.com/compute-type=fargate"});
  const auto settles_on = [&](const std::multiset<std::string>& classes) {
    const auto now = [&] {
      return cluster.pods(installers,
                          PaperCluster::node_of_pod + "={.metadata.labels.pulld/node-class}");
    };
    static_cast<void>(eventually([&] { return now() == classes; }));
    CHECK(now() == classes);
  };

  const std::string spot = "  - {name: spot, nodeSelector: {spot: 'yes'}}\n";
  deploy(cluster, R"(
monitoring: {podMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}
nodeClasses:
  - {name: gpu, nodeSelector: {gpu: 'yes', size: large}}
)" + spot);
  settles_on({"plain=default", "both=gpu", "half=spot"});

  const auto get = [&](const std::string& object, const std::string& path) {
    return cluster.kubectl({"-n", "pulld", "get", object, "-o", "jsonpath=" + path});
  };
  CHECK(get("configmap/pulld-dashboard", R"({.data.pulld\.json})") ==
        read_file(source_dir() / "deploy/prometheus/dashboard.json"));
  std::string expressions;
  const Yaml alerts = parsed(read_file(source_dir() / "deploy/prometheus/alerts.yaml"));
  for (const Yaml& group : at(alerts, {"groups"}).items) {
    for (const Yaml& rule : at(group, {"rules"}).items)
      expressions += at(rule, {"expr"}).text + ';';
  }
  CHECK(get("prometheusrule/pulld", "{range .spec.groups[*].rules[*]}{.expr};{end}") ==
        expressions);
  CHECK(get("daemonset/pulld-gpu", "{..ports[0].name}:{..ports[0].containerPort}") ==
        get("podmonitor/pulld", "{.spec.podMetricsEndpoints[0].port}") + ":10270");
  CHECK(get("serviceaccounts,roles,rolebindings", "{.items[*].metadata.name}").empty());

  deploy(cluster, "nodeClasses:\n" + spot);
  settles_on({"plain=default", "both=spot", "half=spot"});
}

TEST_CASE("an upgrade waits for each node, and an uninstall names the nodes that it missed") {
  if (!have_paper_cluster()) return left_out();
  const PaperCluster cluster;
  for (const char* node : {"one", "two"}) add_node_object(cluster, node, {"pulld=enabled"});
  add_node_object(cluster, "dropped");
  const std::string values = R"(
nodeSelector: {pulld: enabled}
uninstall: {timeoutSeconds: 4}
)";
  const auto await_counts = [&](const std::string& set, const std::string& ready_and_updated) {
    wait_for(set + ' ' + ready_and_updated, [&] {
      return cluster.kubectl({"-n", "pulld", "get", "daemonset", set, "-o",
                              "jsonpath={.status.numberReady}/{.status.updatedNumberScheduled}"}) ==
             ready_and_updated;
    });
  };
  deploy(cluster, values);
  for (const char* node : {"one", "two"}) cluster.set_ready(cluster.pod_for(installers, node));
  await_counts("pulld-default", "2/2");
  deploy(cluster, values + "settings: {maxSlowPulls: 7}");
  await_counts("pulld-default", "1/1");

  const auto clear_jobs = [&] {
    static_cast<void>(cluster.kubectl({"-n", "pulld", "delete", "job", "--all"}));
    wait_for("the pods to go",
             [&] { return cluster.pods("app.kubernetes.io/name=pulld", "-").empty(); });
  };
  // However long the test takes, the pod has not been ready for long.
  const std::string just_now = "2100-01-01T00:00:00Z";
  const TempDir logs;
  Command uninstall = helm(cluster, {"uninstall", "pulld"});
  uninstall.log = logs / "helm.log";
  {
    Process first_try{uninstall};
    // Until the installers are deleted, there is no remover that could take a node from one.
    CHECK(cluster.job_field("{.spec.containers[0].args[0]}") == "delete-installers");
    CHECK(cluster.kubectl({"-n", "pulld", "get", "daemonsets", "-o", "name"}) ==
          "daemonset.apps/pulld-default\n");
    CHECK(cluster.run_job().status == 0);
    cluster.set_ready(cluster.pod_for(removers, "one"));
    cluster.set_ready(cluster.pod_for(removers, "dropped"), just_now);
    const std::string event =
        R"({"metadata":{"name":"why"},"message":"Readiness probe failed: it\nfailed",
        "involvedObject":{"namespace":"pulld","name":")" +
        cluster.pod_for(removers, "two") + "\"}}";
    REQUIRE(
        cluster.ask({.method = "POST", .target = "/api/v1/namespaces/pulld/events", .body = event})
            .status == 201);
    const Output job = cluster.run_job();
    CHECK_THAT(job.out, contains("\n  two (Pending): Readiness probe failed: it failed\n") &&
                            contains("\n  dropped (Running): \n") && !contains("  one "));
    CHECK(job.err.empty());
    CHECK(first_try.wait() == 1);
  }
  clear_jobs();

  {
    // Each pod is ready, but one of them only because its kubelet has restarted.
    Process second_try{uninstall};
    CHECK(cluster.run_job().status == 0);
    for (const char* node : {"one", "two"}) cluster.set_ready(cluster.pod_for(removers, node));
    cluster.set_ready(cluster.pod_for(removers, "dropped"), just_now);
    await_counts("pulld-uninstall", "3/3");
    CHECK_THAT(cluster.run_job().out, contains("these nodes:\n  dropped (Running): \nRun "));
    CHECK(second_try.wait() == 1);
  }
  clear_jobs();

  Process last_try{uninstall};
  // As when the kubelet restarts while it starts the container.
  cluster.end_job_pod(128);
  CHECK(cluster.run_job().status == 0);
  for (const char* node : {"one", "two", "dropped"})
    cluster.set_ready(cluster.pod_for(removers, node));
  await_counts("pulld-uninstall", "3/3");
  CHECK(cluster.run_job().out == "pulld is off all nodes: 3 were checked.\n");
  CHECK(last_try.wait() == 0);
  CHECK(cluster
            .kubectl({"-n", "pulld", "get", "-o", "name",
                      "daemonsets,jobs,serviceaccounts,roles,rolebindings,secrets"})
            .empty());
}

}  // namespace
}  // namespace pulld::test

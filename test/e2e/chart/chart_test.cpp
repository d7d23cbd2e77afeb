// The chart, by helm: what it makes of values.

#include "helm.hpp"
#include "pulld/base/version.hpp"
#include "pulld/config/load.hpp"
#include "pulld/config/render.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"

namespace pulld::test {
namespace {

// The settings that pulld would run with on a node of the class.
std::string settings_of(const std::string& values, const std::string& node_class) {
  const Yaml set = rendered(values, "DaemonSet", "pulld-" + node_class);
  std::vector<config::FileText> files;
  for (const auto& file : at(set, {"spec", "template", "metadata", "annotations"}).entries) {
    files.push_back({file.key, file.value.text});
  }
  const config::Loaded loaded = config::parse(files);
  if (!loaded.settings) FAIL(config::describe(loaded.problems.at(0)));
  return config::render(loaded.settings.value());
}

TEST_CASE("the chart has pulld's version, and helm finds no fault in it") {
  if (!have({"helm"}, "the chart")) return left_out();
  CHECK(chart().filename() == "pulld-" + std::string{version()} + ".tgz");
  const Yaml set = rendered("", "DaemonSet", "pulld-default");
  CHECK(at(set, {"spec", "template", "spec", "containers", "image"}).text ==
        image_repository + ':' + std::string{version()});
  CHECK_NOTHROW(must_run(
      {"helm", "lint", "--strict", chart(), "--set=image.repository=" + image_repository}));
}

TEST_CASE("values that cannot work are refused, with the cause") {
  if (!have({"helm"}, "the chart")) return left_out();
  const auto refuses = [](const std::string& values, const Words& options, const char* cause) {
    const Output output = render(values, options);
    CHECK_THAT(output.err, contains(cause));
    CHECK(output.status == 1);
  };
  refuses("", {"--set=image.repository="}, "image.repository is not set");
  refuses("", {"--set=image.repository=team/pulld"}, "with the registry's host");
  refuses("", {"--set=image.repository=registry.example/pulld:1"}, "without a tag");
  refuses("nodeClass: []", {}, "nodeClass");
  refuses("nodeSelector: {pulld: on}", {}, "string");
  for (const char* key : {"action", "checkIntervalSeconds", "monitoring", "rollout", "uninstall"}) {
    refuses(std::string{key} + ": null", {}, key);
  }
  refuses("rollout: {minReadySeconds: 5}", {}, "minReadySeconds");
  refuses("uninstall: {timeoutSeconds: null}", {}, "timeoutSeconds");
  refuses("nodeClasses: [{name: a, nodeSelector: {}}]", {}, "nodeSelector");
  refuses("nodeClasses: [{name: default, nodeSelector: {a: b}}]", {}, "is taken");
  refuses(
      "nodeClasses: [{name: wide, nodeSelector: {a: b}}, {name: narrow, nodeSelector: {a: b, c: "
      "d}}]",
      {}, "narrow can have no node, since wide comes first");
  refuses("settings: {metricsBindAddress: '127.0.0.1:9'}",
          {"--set=monitoring.podMonitor.enabled=true"}, "only on loopback");
  refuses("settings: {imagePolicy: [{name: ours, deny: [nginx]}]}", {"--namespace=kube-system"},
          "a namespace of its own");
}

TEST_CASE("a class's settings go on top of the others, and stay the text that they were") {
  if (!have({"helm"}, "the chart")) return left_out();
  const std::string values = R"(
settings:
  observeOnly: true
  backgroundBandwidth: 25000000
  priorityRules:
    - priority: Background
      annotations: {note: "{{ .Release.Name }} $(POD) `id` \"# --- kind: é"}
nodeClasses:
  - {name: busy, nodeSelector: {pool: busy}, settings: {observeOnly: false, maxSlowPulls: 0}}
)";
  const Yaml busy = parsed(settings_of(values, "busy"));
  CHECK(busy.text_of("observeOnly") == "false");
  CHECK(busy.text_of("maxSlowPulls") == "0");
  CHECK(busy.text_of("backgroundBandwidth") == "25M");
  CHECK(at(busy, {"priorityRules", "annotations", "note"}).text ==
        "{{ .Release.Name }} $(POD) `id` \"# --- kind: é");
  const auto mode = [&](const std::string& name) {
    const Yaml set = rendered(values, "DaemonSet", name);
    return texts_of(at(set, {"spec", "template", "spec", "containers", "args"})).at(1);
  };
  CHECK(mode("pulld-busy") == "--mode=auto");
  CHECK(mode("pulld-default") == "--mode=observe");
}

TEST_CASE(
    "a class gets only the options that are set, and a check or removal of all beats its own") {
  if (!have({"helm"}, "the chart")) return left_out();
  const auto arguments = [](const std::string& shared, const std::string& own) {
    const Yaml set =
        rendered(shared + "\nnodeClasses: [{name: a, nodeSelector: {a: b}, " + own + "}]",
                 "DaemonSet", "pulld-a");
    return texts_of(at(set, {"spec", "template", "spec", "containers", "args"}));
  };
  CHECK(arguments("", "action: remove") == Words{"remove", "--mode=auto"});
  CHECK(arguments("action: check", "action: install").at(0) == "check");
  CHECK(arguments("action: remove", "action: install").at(0) == "remove");
  CHECK(
      arguments("setup: {tuneRuntime: true, fetchInParts: true}",
                "setup: {tuneRuntime: false, watchPods: false}") ==
      Words{"install", "--mode=auto", "--fetch-in-parts", "--no-tune-runtime", "--no-watch-pods"});
}

TEST_CASE("the Jobs of an uninstall keep off dead nodes, and its remover goes to every node") {
  if (!have({"helm"}, "the chart")) return left_out();
  const auto pod = [](const std::string& kind, const std::string& name) -> Yaml {
    const Yaml object = rendered(
        "tolerations: [{operator: Exists, effect: NoSchedule}, {key: gpu, operator: Exists},"
        " {key: node.kubernetes.io/unreachable, operator: Exists}]",
        kind, name);
    return at(object, {"spec", "template", "spec"});
  };
  for (const char* name : {"pulld-stop", "pulld-uninstall"}) {
    const Yaml job = pod("Job", name);
    Words keys;
    for (const Yaml& toleration : at(job, {"tolerations"}).items) {
      keys.emplace_back(toleration.text_of("key"));
    }
    CHECK(keys == Words{"node-role.kubernetes.io/control-plane", "CriticalAddonsOnly", "gpu"});
  }
  const Yaml remover = pod("DaemonSet", "pulld-uninstall");
  CHECK(at(remover, {"tolerations"}).items.at(0).entries.size() == 1);
  CHECK(at(remover, {"tolerations", "operator"}).text == "Exists");
  CHECK(remover.find("priorityClassName") == nullptr);
}

TEST_CASE("the chart has a quota only on GKE, and pods only for the image's architectures") {
  if (!have({"helm"}, "the chart")) return left_out();
  CHECK_THAT(render("", {"--kube-version=v1.33.1-gke.100"}).out, contains("kind: ResourceQuota"));
  CHECK_THAT(render("image: {architectures: [amd64]}").out,
             contains("amd64") && !contains("arm64") && !contains("ResourceQuota"));
}

TEST_CASE("no rule of the image policy applies to the installer's namespace") {
  if (!have({"helm"}, "the chart")) return left_out();
  const Yaml settings = parsed(settings_of(R"(
settings:
  imagePolicy:
    - {name: inherited, deny: ["*"], exceptNamespaces: [one]}
    - {name: replaced, deny: ["*"], exceptNamespaces: [one]}
nodeClasses:
  - name: strict
    nodeSelector: {pool: strict}
    settings:
      imagePolicy:
        - {name: inherited, mode: Audit}
        - {name: replaced, exceptNamespaces: [two]}
        - {name: added, requireDigest: true}
)",
                                           "strict"));
  std::vector<Words> exceptions;
  for (const Yaml& rule : at(settings, {"imagePolicy"}).items) {
    exceptions.push_back(texts_of(at(rule, {"exceptNamespaces"})));
  }
  CHECK(exceptions == std::vector<Words>{{"one", "pulld"}, {"two", "pulld"}, {"pulld"}});
}

TEST_CASE("the values of each fleet example give valid settings") {
  if (!have({"helm"}, "the chart")) return left_out();
  for (const std::string cloud : {"aks", "eks"}) {
    const std::string values =
        read_file(source_dir() / ("deploy/fleet/karpenter-" + cloud + "-values.yaml"));
    CHECK_THAT(settings_of(values, "general"), contains("registryPullQPS: 10\n"));
    CHECK_THAT(settings_of(values, "large-images"), contains("maxParallelImagePulls: 4\n"));
  }
}

}  // namespace
}  // namespace pulld::test

// What deploy/fleet would run on a node. test/e2e/chart has the values for the chart.

#include <sstream>

#include "pulld/config/yaml.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"

namespace pulld::test {
namespace {

namespace yaml = config::yaml;

std::vector<yaml::Node> example(const std::string& name) {
  const std::string text = read_file(source_dir() / "deploy/fleet" / name);
  CHECK_THAT(text, contains("NOT RUN ON A CLOUD"));
  return yaml::parse(text, name).documents;
}

const yaml::Node& child(const yaml::Node& node, const std::string& key) {
  const yaml::Node* found = node.find(key);
  if (found == nullptr) throw std::runtime_error("there is no key " + key);
  return *found;
}

// From `start` to just before `end`.
std::string part(const std::string& text, const std::string& start, const std::string& end) {
  const std::size_t first = text.find(start);
  REQUIRE(first != std::string::npos);
  return text.substr(first, text.find(end, first) - first);
}

// Checks the script's syntax, and returns what its `pullctl setup` would do to the node.
std::string dry_run(const std::string& script, const FakeNode& node) {
  CHECK(run({.argv = {"sh", "-n"}, .input = script}).status == 0);
  std::vector<std::string> argv;
  std::istringstream words{part(script, "pullctl setup", "\n")};
  for (std::string word; words >> word;) argv.push_back(word);
  argv[0] = built_program("pullctl");
  argv.insert(argv.end(), {"--dry-run", "--root", node.path("/")});
  const Output output = run({.argv = argv});
  CHECK(output.err.empty());
  CHECK(output.status == 0);
  return output.out;
}

TEST_CASE("the cloud-init example sets up a kubeadm node") {
  const yaml::Node files = child(example("cloud-init.yaml").at(0), "write_files");
  const FakeNode node{"kubeadm"};
  node.write(child(files.items.at(0), "path").text, child(files.items.at(0), "content").text);
  CHECK_THAT(dry_run(child(files.items.at(1), "content").text, node),
             contains("+serializeImagePulls: auto"));
}

TEST_CASE("the EKS example sets up its node, where containerd outlasts pulld's timeout") {
  const std::string user_data =
      child(child(example("karpenter-eks.yaml").at(1), "spec"), "userData").text;
  const FakeNode node{"nodeadm"};
  CHECK_THAT(dry_run(part(user_data, "#!/bin/sh", "--part"), node),
             contains("+serializeImagePulls: auto"));

  const yaml::Node classes = child(example("karpenter-eks-values.yaml").at(0), "nodeClasses");
  const std::string timeout =
      child(child(classes.items.at(1), "settings"), "imagePullProgressTimeout").text;
  node.write("/etc/pulld/config.d/50-chart.yaml",
             "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n"
             "imagePullProgressTimeout: " +
                 timeout + '\n');
  const auto doctor = [&] {
    return run({.argv = {built_program("pullctl"), "doctor", "-o", "json", "--root",
                         node.path("/")}})
        .out;
  };
  CHECK_THAT(doctor(), contains("runtime-progress-timeout"));

  const yaml::Node node_config =
      yaml::parse(part(user_data, "apiVersion: node.eks.aws", "--part"), "userData")
          .documents.at(0);
  node.write(
      "/etc/containerd/config.toml",
      "version = 2\n" + child(child(child(node_config, "spec"), "containerd"), "config").text);
  CHECK_THAT(doctor(), !contains("runtime-progress-timeout") && !contains("runtime-config"));
}

}  // namespace
}  // namespace pulld::test

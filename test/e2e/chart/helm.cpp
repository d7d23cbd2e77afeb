#include "helm.hpp"

#include <stdexcept>

namespace pulld::test {
namespace {

Command helm_alone(const Words& arguments, const std::string& values) {
  static const TempDir home;
  Command command{.argv = {"helm", "--namespace=pulld"},
                  .env = {{"HOME", home.path()}, {"KUBECONFIG", home / "none"}},
                  .input = values};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

Words with_chart(Words arguments, const Words& options) {
  arguments.insert(arguments.end(),
                   {"pulld", chart(), "--values=-", "--set=image.repository=" + image_repository});
  arguments.insert(arguments.end(), options.begin(), options.end());
  return arguments;
}

}  // namespace

const Path& chart() {
  static const TempDir folder;
  static const Path file = [] {
    must_run({source_dir() / "deploy/helm/package", folder.path()});
    const std::filesystem::directory_iterator only{folder.path()};
    return only->path();
  }();
  return file;
}

Command helm(const ControlPlane& cluster, const Words& arguments, const std::string& values) {
  Command command = helm_alone(arguments, values);
  command.env["KUBECONFIG"] = cluster.admin_kubeconfig();
  return command;
}

void deploy(const ControlPlane& cluster, const std::string& values, const Words& options) {
  const Words arguments = with_chart({"upgrade", "--install", "--create-namespace"}, options);
  const Output output = run(helm(cluster, arguments, values), std::chrono::minutes{6});
  if (output.status != 0) throw std::runtime_error("helm upgrade failed: " + output.err);
}

Output render(const std::string& values, const Words& options) {
  return run(helm_alone(with_chart({"template"}, options), values));
}

Yaml rendered(const std::string& values, const std::string& kind, const std::string& name) {
  const Output output = render(values);
  for (Yaml& object : config::yaml::parse(output.out, "the chart").documents) {
    if (object.text_of("kind") == kind && at(object, {"metadata", "name"}).text == name) {
      return std::move(object);
    }
  }
  throw std::runtime_error("the chart has no " + kind + ' ' + name + ": " + output.err);
}

Yaml parsed(const std::string& text) {
  return config::yaml::parse(text, "text").documents.at(0);
}

const Yaml& at(const Yaml& node, const Words& keys) {
  const Yaml* found = &node;
  for (const std::string& key : keys) {
    found = (found->items.empty() ? *found : found->items.front()).find(key);
    if (found == nullptr) throw std::runtime_error("there is no key " + key);
  }
  return *found;
}

Words texts_of(const Yaml& list) {
  Words texts;
  for (const Yaml& item : list.items) texts.push_back(item.text);
  return texts;
}

void add_node_object(const ControlPlane& cluster, const std::string& name, const Words& labels) {
  std::map<std::string, std::string> all{{"kubernetes.io/os", "linux"},
                                         {"kubernetes.io/arch", "amd64"}};
  for (const std::string& label : labels) {
    all[label.substr(0, label.find('='))] = label.substr(label.find('=') + 1);
  }
  std::string pairs;
  for (const auto& [key, value] : all) {
    pairs.append(pairs.empty() ? "\"" : ",\"").append(key).append("\":\"").append(value) += '"';
  }
  const HttpResponse response =
      cluster.ask({.method = "POST",
                   .target = "/api/v1/nodes",
                   .body = R"({"metadata":{"name":")" + name + R"(","labels":{)" + pairs + "}}}"});
  if (response.status != 201) throw std::runtime_error("no node was made: " + response.body);
}

}  // namespace pulld::test

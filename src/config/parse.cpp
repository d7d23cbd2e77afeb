#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "draft.hpp"
#include "pulld/config/load.hpp"

namespace pulld::config {
namespace {

using Kind = yaml::Node::Kind;

enum class Dialect { pulld, kubelet, foreign };

// The comparison is loose, so that a misspelt header is reported and not skipped as some other
// program's.
Dialect dialect_of(const yaml::Node& document) {
  const std::string kind{document.text_of("kind")};
  const auto kind_is = [&kind](std::string_view name) {
    return absl::EqualsIgnoreCase(kind, std::string{name});
  };
  const std::string_view version = document.text_of("apiVersion");
  if (kind_is(kubelet_kind)) return Dialect::kubelet;
  if (kind_is(pulld_kind) || version.starts_with("pulld")) return Dialect::pulld;
  if (!kind.empty()) return Dialect::foreign;
  return version.starts_with("kubelet") ? Dialect::kubelet : Dialect::pulld;
}

void check_header(const Value& document, std::string_view key, std::string_view wanted) {
  for (const Value& entry : document.all_entries()) {
    if (entry.name() == key && entry.node().text != wanted) entry.expect(wanted);
  }
  if (document.node().find(key) == nullptr)
    document.reject(fmt::format("this document needs the line \"{}: {}\"", key, wanted));
}

void apply_document(const Value& document, Draft& draft) {
  if (document.node().kind != Kind::mapping) {
    document.expect("a map of \"key: value\" lines");
  } else if (dialect_of(document.node()) == Dialect::kubelet) {
    check_header(document, "apiVersion", kubelet_api_version);
    check_header(document, "kind", kubelet_kind);
    apply_kubelet_document(document, draft);
  } else {
    check_header(document, "apiVersion", pulld_api_version);
    check_header(document, "kind", pulld_kind);
    apply_pulld_document(document, draft);
  }
}

void apply_file(const std::string& path, const std::vector<yaml::Node>& documents, Draft& draft,
                Problems& problems) {
  const yaml::Node* ours = nullptr;
  for (const yaml::Node& node : documents) {
    if (dialect_of(node) == Dialect::foreign) continue;
    const Value document{node, path, problems};
    if (ours == nullptr) {
      ours = &node;
      apply_document(document, draft);
    } else {
      document.reject(fmt::format(
          "a second document after the one on line {}; remove the --- or move it to a drop-in",
          ours->line));
    }
  }
  if (documents.empty()) {
    problems.push_back({.file = path, .message = "the file is empty, or holds only comments"});
  } else if (ours == nullptr) {
    const Value kind{*documents.front().find("kind"), path, problems};
    kind.reject(
        fmt::format("kind must be {} or {}, not {}", pulld_kind, kubelet_kind, kind.shown()));
  }
}

// A flag as a file of one value.
struct FlagLayer {
  std::string flag;
  std::string_view key;
  yaml::Node node;
};

std::vector<FlagLayer> layers_of(const Flags& flags) {
  std::vector<FlagLayer> layers;
  const auto add = [&layers](const char* flag, const char* key, const auto& text) {
    if (text) layers.push_back({flag, key, {.kind = Kind::scalar, .text = *text}});
  };
  add("--serialize-image-pulls", "serializeImagePulls", flags.serialize_image_pulls);
  add("--max-parallel-image-pulls", "maxParallelImagePulls", flags.max_parallel_image_pulls);
  add("--registry-qps", "registryPullQPS", flags.registry_qps);
  add("--registry-burst", "registryBurst", flags.registry_burst);
  add("--container-runtime-endpoint", "containerRuntimeEndpoint", flags.container_runtime_endpoint);
  return layers;
}

void sort_by_place(Problems& problems, const std::vector<FileText>& files) {
  std::map<std::string_view, std::size_t> order;
  for (const FileText& file : files) order.emplace(file.path, order.size());
  const auto place = [&order](const Problem& problem) {
    const auto file = order.find(problem.file);
    return std::pair{file == order.end() ? order.size() : file->second, problem.line};
  };
  std::stable_sort(problems.begin(), problems.end(),
                   [&place](const Problem& a, const Problem& b) { return place(a) < place(b); });
}

}  // namespace

Loaded parse(const std::vector<FileText>& files, const Flags& flags) {
  // The draft points into these.
  std::deque<yaml::Parsed> trees;
  const std::vector<FlagLayer> flag_layers = layers_of(flags);

  Problems problems;
  Draft draft;
  for (const FileText& file : files) {
    const yaml::Parsed& tree = trees.emplace_back(yaml::parse(file.text, file.path));
    problems.insert(problems.end(), tree.problems.begin(), tree.problems.end());
    if (tree.problems.empty()) apply_file(file.path, tree.documents, draft, problems);
  }
  for (const FlagLayer& layer : flag_layers) {
    apply_key(layer.key, Value{layer.node, layer.flag, problems}, draft);
  }
  Settings settings = finish(draft);
  if (problems.empty()) {
    return {.settings = std::move(settings), .refused_pre_pulls = refused_pre_pulls(draft)};
  }
  sort_by_place(problems, files);
  return {.problems = std::move(problems)};
}

}  // namespace pulld::config

#include "kubelet.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

#include "pulld/config/quantity.hpp"
#include "pulld/config/yaml.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

namespace yaml = config::yaml;
using Text = KubeletSetting<std::string>;
using Texts = std::map<std::string, Text>;

struct Key {
  const char* name;
  const char* flag;
  FlagKind kind = FlagKind::with_value;
};

constexpr std::array<Key, 6> keys{
    {{"containerRuntimeEndpoint", "--container-runtime-endpoint"},
     {"imageServiceEndpoint", "--image-service-endpoint"},
     {"serializeImagePulls", "--serialize-image-pulls", FlagKind::is_switch},
     {"maxParallelImagePulls", nullptr},
     {"registryPullQPS", "--registry-qps"},
     {"registryBurst", "--registry-burst"}}};

void merge_file(const Tree& node, const std::string& path, Texts& texts,
                scheduler::DiskReserve& reserve) {
  const yaml::Parsed parsed = yaml::parse(node.read(path).value_or(""), path);
  if (!parsed.problems.empty()) throw std::runtime_error(config::describe(parsed.problems[0]));
  if (parsed.documents.empty()) return;
  config::raise_to_kubelets(reserve, parsed.documents[0]);
  for (const Key& key : keys) {
    const yaml::Node* value = parsed.documents[0].find(key.name);
    if (value == nullptr) continue;
    if (value->kind == yaml::Node::Kind::null) {
      texts.erase(key.name);
    } else {
      texts[key.name] = {.value = value->text, .source = path};
    }
  }
}

[[noreturn]] void refuse(const std::string& key, const Text& text, std::string_view expected) {
  throw std::runtime_error(
      fmt::format("{}: {} must be {}, not \"{}\"", text.source, key, expected, text.value));
}

long to_integer(const std::string& key, const Text& text) {
  std::string digits = text.value;
  std::erase(digits, '_');
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  char* end = nullptr;
  const long number = std::strtol(digits.c_str(), &end, 0);
  if (digits.empty() || *end != '\0' || number < 0) refuse(key, text, "a whole number");
  return number;
}

bool to_boolean(const std::string& key, const Text& text) {
  const std::string word = absl::AsciiStrToLower(text.value);
  for (const char* yes : {"true", "yes", "on", "y", "t", "1"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"false", "no", "off", "n", "f", "0"}) {
    if (word == no) return false;
  }
  refuse(key, text, "true or false");
}

scheduler::DiskReserve reserve_by_flags(const std::vector<std::string>& arguments) {
  scheduler::DiskReserve reserve;
  config::raise_to_image_gc(reserve,
                            flag_value(arguments, "--image-gc-high-threshold").value_or(""));
  for (const char* flag : {"--eviction-hard", "--eviction-soft"}) {
    for (const std::string& list : flag_values(arguments, flag)) {
      for (const auto& item : absl::StrSplit(list, ',')) {
        const std::pair<std::string, std::string> threshold = absl::StrSplit(item, '<');
        config::raise_to_eviction(reserve, threshold.first, threshold.second);
      }
    }
  }
  return reserve;
}

void apply_defaults(Texts& texts) {
  const auto most = texts.find("maxParallelImagePulls");
  const bool parallel = most != texts.end() && to_integer(most->first, most->second) > 1;
  texts.emplace("serializeImagePulls", Text{parallel ? "false" : "true"});
  texts.emplace("registryPullQPS", Text{"5"});
  texts.emplace("registryBurst", Text{"10"});
}

template <class Value, class Convert>
KubeletSetting<Value> typed(const Texts& texts, const std::string& key, Convert convert) {
  const auto found = texts.find(key);
  if (found == texts.end()) return {};
  return {convert(key, found->second), found->second.source, found->second.from_flag};
}

}  // namespace

KubeletSettings read_kubelet(const Tree& node, const Layout& layout) {
  Texts texts;
  scheduler::DiskReserve reserve = reserve_by_flags(layout.arguments);
  for (const auto& [key, value] : layout.defaults) {
    texts[key] = {.value = value, .source = layout.flavour + "'s default"};
  }
  if (const auto file = flag_value(layout.arguments, "--config"))
    merge_file(node, *file, texts, reserve);
  apply_defaults(texts);
  const std::string folder = flag_value(layout.arguments, "--config-dir").value_or("");
  if (!folder.empty()) {
    for (const std::string& path : node.walk(folder)) {
      if (path.ends_with(".conf")) merge_file(node, path, texts, reserve);
    }
  }
  apply_defaults(texts);
  for (const Key& key : keys) {
    if (key.flag == nullptr) continue;
    if (const auto value = flag_value(layout.arguments, key.flag, key.kind)) {
      texts[key.name] = {*value, fmt::format("the flag {}", key.flag), true};
    }
  }
  return {.runtime_endpoint = texts["containerRuntimeEndpoint"],
          .image_endpoint = texts["imageServiceEndpoint"],
          .serialize = typed<bool>(texts, "serializeImagePulls", to_boolean),
          .max_parallel = typed<std::optional<long>>(texts, "maxParallelImagePulls", to_integer),
          .qps = typed<long>(texts, "registryPullQPS", to_integer),
          .burst = typed<long>(texts, "registryBurst", to_integer),
          .reserve = reserve};
}

std::string socket_of(const std::string& endpoint) {
  std::string_view path = endpoint;
  if (path.starts_with("unix://")) path.remove_prefix(std::string_view{"unix://"}.size());
  if (path.starts_with("/var/run/")) path.remove_prefix(std::string_view{"/var"}.size());
  return std::string{path};
}

}  // namespace pulld::setup

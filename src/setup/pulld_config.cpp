// pulld's own configuration: reading it, and the drop-in that takes over the kubelet's limits.

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <filesystem>
#include <stdexcept>

#include "edits.hpp"
#include "kubelet.hpp"
#include "plan.hpp"
#include "pulld/config/load.hpp"
#include "pulld/config/quantity.hpp"
#include "pulld/config/yaml.hpp"

namespace pulld::setup {
namespace {

namespace fs = std::filesystem;
namespace yaml = config::yaml;

constexpr const char* main_file = "/etc/pulld/config.yaml";
constexpr const char* drop_in_dir = "/etc/pulld/config.d";
constexpr const char* own_drop_in = "/etc/pulld/config.d/10-setup.yaml";

std::vector<config::FileText> config_files(const Tree& node) {
  std::vector<config::FileText> files;
  if (Content text = node.read(main_file)) files.push_back({main_file, std::move(*text)});
  for (const std::string& path : node.walk(drop_in_dir)) {
    if (config::is_drop_in(fs::path{path}.lexically_relative(drop_in_dir))) {
      files.push_back({path, node.read(path).value_or("")});
    }
  }
  return files;
}

struct Said {
  std::string file;
  std::string text;
};

// The shipped file's `auto` is no choice yet, and an empty endpoint asks for whichever there is.
bool is_choice(const std::string& file, const yaml::Entry& entry) {
  if (entry.key == "serializeImagePulls") return file != main_file || entry.value.text != "auto";
  return entry.key != "containerRuntimeEndpoint" || !entry.value.text.empty();
}

// The last thing that the operator said about each key.
std::map<std::string, Said> operators_keys(const Tree& node) {
  std::map<std::string, Said> keys;
  for (const auto& [path, text] : config_files(node)) {
    if (path == own_drop_in) continue;
    for (const yaml::Node& document : yaml::parse(text, path).documents) {
      for (const yaml::Entry& entry : document.entries) {
        if (is_choice(path, entry)) keys[entry.key] = {path, entry.value.text};
      }
    }
  }
  return keys;
}

bool beats_setup(const std::string& file) {
  return file != main_file && fs::path{file} > fs::path{own_drop_in};
}

using Values = std::map<std::string, std::string>;

Values concurrency(Mode mode, const KubeletSettings& kubelet) {
  const bool as_kubelet = mode == Mode::keep || mode == Mode::observe;
  if (mode == Mode::serial || (as_kubelet && kubelet.serialize.value)) {
    return {{"serializeImagePulls", "true"}};
  }
  Values values{{"serializeImagePulls", mode == Mode::automatic ? "auto" : "false"}};
  // The kubelet's ceiling stays, unless it is the one pull at a time that the mode is meant to end.
  const long most = kubelet.max_parallel.value.value_or(0);
  if (most > (as_kubelet ? 0 : 1)) values["maxParallelImagePulls"] = std::to_string(most);
  return values;
}

// One pull at a time and a ceiling above 1 contradict each other. Where a later file has the one,
// what was taken from the kubelet must not bring the other.
void yield_to_later_files(Values& values, const std::map<std::string, Said>& operators) {
  const auto later = [&operators](const char* key) {
    const auto said = operators.find(key);
    return said != operators.end() && beats_setup(said->second.file) ? said->second.text : "";
  };
  if (later("serializeImagePulls") == "true") values.erase("maxParallelImagePulls");
  const auto pool = values.find("serializeImagePulls");
  long ceiling = 0;
  if (absl::SimpleAtoi(later("maxParallelImagePulls"), &ceiling) && ceiling > 1 &&
      pool != values.end() && pool->second == "true") {
    pool->second = "false";
  }
}

void note_ceiling(Plan& plan, const KubeletSettings& kubelet) {
  const long most = kubelet.max_parallel.value.value_or(0);
  if (most == 0) return;
  plan.notes.push_back(fmt::format(
      "pulld {} maxParallelImagePulls: {}, which {} gives the kubelet. To change the ceiling, set "
      "that key for pulld.",
      most > 1 ? "keeps" : "lifts", most, kubelet.max_parallel.source));
}

// Values that equal pulld's defaults are left out, as they would hide an edit of the main file.
Values rate_limit(const KubeletSettings& kubelet) {
  const auto usual = config::Settings{}.scheduling.rate;
  Values values;
  if (static_cast<double>(kubelet.qps.value) != usual.qps) {
    values["registryPullQPS"] = std::to_string(kubelet.qps.value);
  }
  if (kubelet.burst.value != usual.burst) {
    values["registryBurst"] = std::to_string(kubelet.burst.value);
  }
  return values;
}

// Where the kubelet sends its image calls, if that is neither the runtime nor pulld.
std::string image_proxy(const KubeletSettings& kubelet, const config::Settings& settings) {
  const std::string images = socket_of(kubelet.image_endpoint.value);
  const bool known = images == socket_of(kubelet.runtime_endpoint.value) ||
                     images == socket_of(settings.listen_socket);
  return known ? "" : images;
}

}  // namespace

config::Settings read_pulld_config(const Tree& node) {
  config::Loaded loaded = config::parse(config_files(node));
  if (loaded.settings) return std::move(*loaded.settings);
  std::string problems;
  for (const config::Problem& problem : loaded.problems) {
    problems += (problems.empty() ? "" : "; ") + config::describe(problem);
  }
  throw std::runtime_error("pulld's configuration is invalid: " + problems);
}

std::vector<std::string> keys_hidden_by_setup(const Tree& node) {
  const yaml::Parsed own = yaml::parse(node.read(own_drop_in).value_or(""), own_drop_in);
  if (own.documents.empty()) return {};
  std::vector<std::string> hidden;
  for (const auto& [key, said] : operators_keys(node)) {
    const yaml::Node* value = own.documents[0].find(key);
    if (key == "apiVersion" || key == "kind" || value == nullptr) continue;
    if (value->text != said.text && !beats_setup(said.file)) {
      hidden.push_back(fmt::format("{} overrides {} of {}", own_drop_in, key, said.file));
    }
  }
  return hidden;
}

config::Settings plan_pulld_config(Plan& plan, const Layout& layout, const Choices& choices) {
  const KubeletSettings kubelet = read_kubelet(plan.node, layout);
  const auto operators = operators_keys(plan.node);
  const std::string proxy = image_proxy(kubelet, read_pulld_config(plan.node));
  const bool chose_pool =
      operators.contains("serializeImagePulls") || operators.contains("maxParallelImagePulls");

  Values values = rate_limit(kubelet);
  if (kubelet.reserve != scheduler::DiskReserve{}) {
    values["backgroundDiskReserve"] = config::format_reserve(kubelet.reserve);
  }
  const std::string upstream = proxy.empty() ? socket_of(kubelet.runtime_endpoint.value) : proxy;
  if (!upstream.empty()) values["containerRuntimeEndpoint"] = yaml::quote("unix://" + upstream);
  // The kubelet's values only fill in what the operator has not told pulld.
  std::erase_if(values, [&](const auto& value) { return operators.contains(value.first); });

  if (choices.mode != Mode::keep || !chose_pool) values.merge(concurrency(choices.mode, kubelet));
  if (operators.contains("maxParallelImagePulls")) {
    values.erase("maxParallelImagePulls");
    const auto pool = values.find("serializeImagePulls");
    if (pool != values.end() && pool->second == "true") values["maxParallelImagePulls"] = "null";
  } else if (choices.mode == Mode::automatic || choices.mode == Mode::parallel) {
    note_ceiling(plan, kubelet);
  }
  if (choices.mode != Mode::serial) yield_to_later_files(values, operators);
  if (choices.mode == Mode::observe) values["observeOnly"] = "true";
  if (choices.mode == Mode::keep && !chose_pool) {
    plan.notes.emplace_back(
        "pulld keeps the kubelet's limits. With --mode auto it runs as many pulls as fill the "
        "link.");
  }
  if (choices.metrics_address) values["metricsBindAddress"] = yaml::quote(*choices.metrics_address);

  std::string text = std::string{own_header} +
                     "# To override a key, set it in a file whose name sorts after this one's.\n"
                     "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n";
  for (const auto& [key, value] : values) {
    text += fmt::format("{}: {}\n", key, value);
    const auto other = operators.find(key);
    if (other != operators.end() && beats_setup(other->second.file)) {
      plan.notes.push_back(fmt::format("{} sets {} too, and wins.", other->second.file, key));
    }
  }
  plan.write(Reader::pulld, own_drop_in, text);
  for (const std::string& hidden : keys_hidden_by_setup(plan.node)) {
    plan.notes.push_back(hidden + '.');
  }

  config::Settings settings = read_pulld_config(plan.node);
  if (!proxy.empty()) {
    const bool chained = socket_of(settings.runtime_socket.value_or("")) == proxy;
    plan.notes.push_back(fmt::format(
        "The kubelet has an image proxy at {}, which pulld {}.", proxy,
        chained ? "calls in turn" : "bypasses, as you have set containerRuntimeEndpoint"));
  }
  return settings;
}

}  // namespace pulld::setup

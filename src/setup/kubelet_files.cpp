// Sends the kubelet's image calls to pulld.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "edits.hpp"
#include "kubelet.hpp"
#include "kubelet_probe.hpp"
#include "plan.hpp"
#include "pulld/config/yaml.hpp"
#include "unit_file.hpp"
#include "writable.hpp"

namespace pulld::setup {
namespace {

namespace yaml = config::yaml;
using Words = std::vector<std::string>;

constexpr const char* usual_name = "/99-pulld.conf";

// --config-dir makes the kubelet apply its defaults a second time, and take an empty list for an
// absent one. An empty list in a drop-in stays empty.
std::string empty_lists(const Tree& node, const Layout& layout) {
  const auto file = flag_value(layout.arguments, "--config");
  const yaml::Parsed parsed = yaml::parse(file ? node.read(*file).value_or("") : "", "");
  if (parsed.documents.empty()) return "";
  std::string lines;
  for (const yaml::Entry& entry : parsed.documents[0].entries) {
    const yaml::Node& value = *parsed.documents[0].find(entry.key);
    if (&value == &entry.value && value.kind == yaml::Node::Kind::sequence && value.items.empty()) {
      lines += yaml::quote(entry.key) + ": []\n";
    }
  }
  return lines;
}

// The folder for a kubelet that has none. It must not wake drop-ins that the kubelet has never
// read, unless the kubelet has yet to start for the first time.
std::string new_folder(const Tree& node, const Layout& layout) {
  const bool is_read = layout.arguments.empty() ||
                       std::filesystem::exists(node.on_disk(layout.drop_in_dir + usual_name));
  const bool holds_others =
      std::ranges::any_of(node.walk(layout.drop_in_dir),
                          [](const std::string& path) { return path.ends_with(".conf"); });
  return !is_read && holds_others ? Layout{}.drop_in_dir : layout.drop_in_dir;
}

Layout with_flags(Layout layout, const Words& flags) {
  layout.arguments.insert(layout.arguments.end(), flags.begin(), flags.end());
  return layout;
}

// Returns the flag that makes the kubelet read the drop-in, if it needs one. Where no drop-in can
// be written, flags have to do.
Words plan_drop_in(Plan& plan, const Layout& layout, const std::string& endpoint) {
  const auto named = flag_value(layout.arguments, "--config-dir");
  const std::string folder = named ? *named : new_folder(plan.node, layout);
  if (folder.empty() || why_unwritable(plan.node, folder + usual_name)) return {};
  Words flags = named ? Words{} : Words{"--config-dir=" + folder};
  const std::string text = fmt::format(
      "{}apiVersion: kubelet.config.k8s.io/v1beta1\n"
      "kind: KubeletConfiguration\n"
      "imageServiceEndpoint: {}\n"
      "serializeImagePulls: false\n"
      "maxParallelImagePulls: null\n"
      "registryPullQPS: 0\n{}",
      own_header, yaml::quote(endpoint), named ? "" : empty_lists(plan.node, layout));

  // No flag lifts maxParallelImagePulls, so the drop-in has to follow the file that sets it.
  Tree trial = plan.node;
  trial.assume(folder + usual_name, text);
  const bool overridden =
      read_kubelet(trial, with_flags(layout, flags)).max_parallel.value.has_value();
  plan.write(Reader::kubelet, folder + (overridden ? "/zz-pulld.conf" : usual_name), text);
  return flags;
}

// Reads the planned node as the kubelet will, and so catches whatever overrides setup's files.
void verify(Plan& plan, const std::string& flavour, const std::string& socket) {
  const KubeletSettings kubelet = read_kubelet(plan.node, find_layout(plan.node, flavour));
  if (socket_of(kubelet.image_endpoint.value) != socket_of(socket)) {
    throw std::runtime_error(fmt::format(
        "the kubelet would not use pulld, as {} comes after anything that setup can write; "
        "remove it, then run setup again",
        kubelet.image_endpoint.source));
  }
  const auto still_limits = [&](std::string_view key, const std::string& source) {
    plan.notes.push_back(fmt::format(
        "The kubelet will still apply {} before pulld sees a pull. Remove it: it comes from {}.",
        key, source));
  };
  if (kubelet.serialize.value) still_limits("serializeImagePulls", kubelet.serialize.source);
  if (kubelet.max_parallel.value)
    still_limits("maxParallelImagePulls", kubelet.max_parallel.source);
  if (kubelet.qps.value != 0) still_limits("registryPullQPS", kubelet.qps.source);
}

}  // namespace

void plan_kubelet(Plan& plan, const Layout& layout, const std::string& socket,
                  const Environment& environment) {
  const std::string endpoint = "unix://" + socket;
  const bool has_drop_ins = takes_drop_ins(plan.node, layout, environment);
  Words flags = has_drop_ins ? plan_drop_in(plan, layout, endpoint) : Words{};

  const KubeletSettings kubelet = read_kubelet(plan.node, with_flags(layout, flags));
  const bool always = layout.always_pass_flags || !has_drop_ins;
  if (always || kubelet.image_endpoint.value != endpoint) {
    flags.push_back("--image-service-endpoint=" + endpoint);
  }
  if (always || kubelet.serialize.value) flags.emplace_back("--serialize-image-pulls=false");
  if (always || kubelet.qps.value != 0) flags.emplace_back("--registry-qps=0");
  if (!flags.empty()) layout.add_flags(plan, flags);

  // Not Requires=, which would stop the kubelet whenever pulld stops.
  plan.write(
      Reader::systemd, unit_drop_in(layout.unit, "pulld"),
      std::string{own_header} + "[Unit]\nWants=pulld.socket pulld.service\nAfter=pulld.socket\n");
  verify(plan, layout.flavour, socket);
}

void plan_refresh(Plan& plan, const Layout& layout) {
  const auto pulld = read_service(plan.node, "pulld.service");
  const std::string folder = pulld ? parent_of(pulld->command[0]) : "/usr/bin";
  // The minus lets the kubelet start whatever becomes of this command, and the plus frees the
  // command from the unit's confinement.
  plan.write(Reader::refresh, refresh_drop_in(layout.unit),
             fmt::format("{}[Service]\nExecStartPre=-+{} setup --refresh\n", own_header,
                         unit_quote(folder + "/pullctl")));
}

std::string refresh_drop_in(const std::string& unit) {
  return unit_drop_in(unit, "pulld-refresh");
}

}  // namespace pulld::setup

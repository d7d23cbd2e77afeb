// Sends the image calls of the kubelet and of crictl to pulld.

#include <fmt/core.h>

#include <stdexcept>

#include "edits.hpp"
#include "kubelet.hpp"
#include "plan.hpp"
#include "pulld/config/yaml.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

namespace yaml = config::yaml;
using Words = std::vector<std::string>;

// Returns the flag that makes the kubelet read the drop-in, if it needs one.
Words plan_drop_in(Plan& plan, const Layout& layout, const std::string& endpoint) {
  const std::string named = flag_value(layout.arguments, "--config-dir").value_or("");
  const std::string folder = named.empty() ? layout.drop_in_dir : named;
  plan.write(Reader::kubelet, folder + "/99-pulld.conf",
             fmt::format("{}apiVersion: kubelet.config.k8s.io/v1beta1\n"
                         "kind: KubeletConfiguration\n"
                         "imageServiceEndpoint: {}\n"
                         "serializeImagePulls: false\n"
                         "maxParallelImagePulls: null\n"
                         "registryPullQPS: 0\n",
                         own_header, yaml::quote(endpoint)));
  return named.empty() ? Words{"--config-dir=" + folder} : Words{};
}

// Reads the planned node as the kubelet will, and so catches whatever overrides the hand-over.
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

void Plan::write(Reader reader, const std::string& path, std::string text) {
  node.assume(path, text);
  files.insert_or_assign(node.resolve(path), PlannedFile{reader, std::move(text)});
}

void plan_hand_over(Plan& plan, const Layout& layout, const std::string& socket) {
  const std::string endpoint = "unix://" + socket;
  Words flags = layout.takes_drop_ins ? plan_drop_in(plan, layout, endpoint) : Words{};

  Layout with_drop_in = layout;
  with_drop_in.arguments.insert(with_drop_in.arguments.end(), flags.begin(), flags.end());
  const KubeletSettings kubelet = read_kubelet(plan.node, with_drop_in);
  const bool always = layout.always_pass_flags || !layout.takes_drop_ins;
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

void plan_crictl(Plan& plan, const Layout& layout, const std::string& socket) {
  const std::string endpoint = "unix://" + socket;
  const std::string& path = layout.crictl_config;
  const auto leave_alone = [&](const std::string& why) {
    plan.notes.push_back(
        fmt::format("crictl bypasses pulld, as {}. Give it --image-endpoint {}.", why, endpoint));
  };
  if (path.empty()) return leave_alone(layout.flavour + " rewrites its configuration");

  const Content old_text = plan.node.read(path);
  const yaml::Parsed old = yaml::parse(old_text.value_or(""), path);
  const yaml::Node* old_endpoint =
      old.documents.empty() ? nullptr : old.documents[0].find("image-endpoint");
  if (old_endpoint != nullptr && old_endpoint->text == endpoint) return;

  Words lines;
  const std::string runtime = socket_of(read_kubelet(plan.node, layout).runtime_endpoint.value);
  if (!old_text && !runtime.empty()) {
    lines.push_back("runtime-endpoint: " + yaml::quote("unix://" + runtime));
  }
  lines.push_back("image-endpoint: " + yaml::quote(endpoint));
  const std::string text =
      old_endpoint != nullptr
          ? marked_edit(*old_text, old_endpoint->line - 1, 1, lines)
          : marked_edit(old_text.value_or(""), split_lines(old_text.value_or("")).size(), 0, lines);

  // A line is all that is edited, which is wrong for JSON and the like.
  const yaml::Parsed edited = yaml::parse(text, path);
  const std::size_t keys = old.documents.empty() ? 0 : old.documents[0].entries.size();
  if (edited.documents.size() != 1 || edited.documents[0].text_of("image-endpoint") != endpoint ||
      edited.documents[0].entries.size() < keys) {
    return leave_alone(path + " is not written one key to a line");
  }
  plan.write(Reader::crictl, path, text);
}

}  // namespace pulld::setup

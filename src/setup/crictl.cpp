// Sends crictl's image calls to pulld.

#include <fmt/core.h>

#include "edits.hpp"
#include "kubelet.hpp"
#include "plan.hpp"
#include "pulld/config/yaml.hpp"
#include "writable.hpp"

namespace pulld::setup {

namespace yaml = config::yaml;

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
  if (const auto why = why_unwritable(plan.node, path)) return leave_alone(*why);

  std::vector<std::string> lines;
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

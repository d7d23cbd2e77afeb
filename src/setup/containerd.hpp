#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "flavour.hpp"
#include "pulld/runtime_config/containerd.hpp"

namespace pulld::setup {

using SettingName = std::vector<std::string>;  // Such as {"plugins", NAME, "snapshotter"}.

// The name as TOML writes it.
std::string dotted(const SettingName& name);

// What one version of containerd makes of all its files.
struct ContainerdSettings {
  runtime_config::ContainerdConfig config;
  std::map<SettingName, std::string> values;  // Every setting, as TOML.
};

// The value as ContainerdSettings holds it.
std::string canonical_toml(const std::string& value);
std::vector<SettingName> differences(const ContainerdSettings& one,
                                     const ContainerdSettings& other);
// The first few names, for a message. Values are never shown, as some are passwords.
std::string list_of(const std::vector<SettingName>& names);

// The node's containerd, as its unit starts it. It is asked wherever it can run. Where it cannot,
// as in an image for another architecture, its settings are worked out from its files.
class Containerd {
 public:
  Containerd() = default;
  Containerd(const Tree& node, ContainerdLayout layout, const Environment& environment);

  [[nodiscard]] const ContainerdLayout& layout() const { return layout_; }
  [[nodiscard]] bool version_is_known() const { return version_is_known_; }
  // The unit's --address, if it has one.
  [[nodiscard]] const std::string& socket_flag() const { return socket_flag_; }
  // Why it may run with other files than these, if it may.
  [[nodiscard]] const std::string& doubt() const { return doubt_; }

  [[nodiscard]] runtime_config::ContainerdFiles files(const Tree& node) const;
  // Whether containerd itself takes the files on disk, whatever setup makes of them.
  [[nodiscard]] bool loads_its_files(const Tree& node) const;

  // The settings with the files of `node`, which may differ from those on disk. There is one result
  // for each version that this containerd can be, the likeliest first. Both throw
  // std::runtime_error if containerd cannot load the files.
  [[nodiscard]] std::vector<ContainerdSettings> settings(const Tree& node) const;
  // The same, but always from a scratch copy of the files.
  [[nodiscard]] std::vector<ContainerdSettings> settings_of_copy(const Tree& node) const;

 private:
  void read_unit(const Tree& node);
  void identify(const Tree& node);
  void consider_every_version(const Tree& node);
  [[nodiscard]] bool reads_as_on_disk(const Tree& node) const;
  [[nodiscard]] std::string dump(const std::string& config) const;

  ContainerdLayout layout_;
  std::function<CommandResult(const std::vector<std::string>&)> run_;
  std::string runnable_;  // The program's path on this machine; empty if it cannot run here.
  std::vector<runtime_config::Version> versions_;
  bool version_is_known_ = false;
  bool names_config_ = false;  // Whether it is started with --config.
  std::string socket_flag_;
  std::string doubt_;
};

// The node as it is on disk, without the contents that `node` assumes.
inline Tree as_on_disk(const Tree& node) {
  const std::string root = node.on_disk("/");
  return Tree{root, node.is_live() ? root : "/"};
}

}  // namespace pulld::setup

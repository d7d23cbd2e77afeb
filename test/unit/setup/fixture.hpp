#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "pulld/setup/commands.hpp"
#include "setup/kubelet.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace pulld::test {

inline const std::string pulld_endpoint = "unix:///run/pulld/pulld.sock";
inline const std::string pulld_drop_in = "/etc/pulld/config.d/10-setup.yaml";
inline const std::string kubelet_drop_in = "/etc/kubernetes/pulld.conf.d/99-pulld.conf";
inline const std::string flags_drop_in =
    "/etc/systemd/system/kubelet.service.d/zz-pulld-flags.conf";
inline const std::string containerd_config = "/etc/containerd/config.toml";

std::string kubelet_yaml(const std::string& lines);
std::string pulld_yaml(const std::string& lines);

// A freshly installed node of one flavour in a folder, with stand-ins for systemd and pulld.
class FakeNode {
 public:
  explicit FakeNode(const std::string& flavour = "kubeadm");

  Path path(const std::string& inside) const { return dir_.path().string() + inside; }
  void write(const std::string& inside, const std::string& text) const;
  void append(const std::string& inside, const std::string& text) const;
  void remove(const std::string& inside) const;
  std::string read(const std::string& inside) const { return read_file(path(inside)); }
  bool has(const std::string& inside) const;
  // Every file, link and folder outside /run, with its mode, owner and content.
  std::map<std::string, std::string> snapshot() const;

  Output setup(setup::SetupOptions options = {});
  Output doctor(bool json = false);
  // What the commands print; these throw if they fail.
  std::string set_up(const setup::SetupOptions& options = {});
  std::string undo() { return set_up({.undo = true}); }

  // Starts or restarts a unit, as someone other than setup would.
  void start(const std::string& unit);

  setup::KubeletSettings kubelet() const;
  config::Settings pulld() const;

  bool live = true;  // Or else an image.
  std::string containerd_version = "1.7.20";
  std::string kubelet_version = "1.34.3";
  // What the kubelet prints when it is asked for its settings with this command.
  std::function<std::string(const std::vector<std::string>&)> kubelet_log;
  std::optional<std::string> image_call_error;
  std::map<std::string, int> runs;  // How often each running unit has started.
  std::vector<std::string> systemctl_calls;
  std::string failing_call;
  std::string pulld_properties;  // What `systemctl show` prints for pulld.service.
  std::function<std::string(const std::string& unit)> more_properties;  // For the other units.
  std::function<void(const std::string& call)> before_systemctl;
  std::function<void(const std::string& call)> after_systemctl;
  std::function<void(setup::DaemonReport&)> alter_daemon;

 private:
  Output capture(const std::function<int(const setup::Environment&)>& command);
  setup::CommandResult run(const std::vector<std::string>& arguments);
  setup::CommandResult dump_containerd_config(const std::vector<std::string>& arguments);

  setup::CommandResult run_kubelet(const std::vector<std::string>& arguments) const;

  std::map<std::string, int> last_runs_;  // A unit never gets the same invocation id twice.
  bool kubelet_uses_pulld_ = false;
  TempDir dir_;
};

// The names of the checks that doctor fails or warns of.
std::vector<std::string> findings(FakeNode& node);

}  // namespace pulld::test

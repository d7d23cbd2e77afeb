#pragma once

#include <map>
#include <string>

#include "helm.hpp"
#include "support/machine/machine.hpp"

namespace pulld::test {

// A file that the tests' preparation has left, by the end of its name.
Path prepared(const std::string& ending);

// A fresh Debian under its own systemd, with containerd, and a kubelet's unit in kubeadm's form.
// containerd has the installer's image, outside the kubelet's namespace. No kubelet is installed.
class Host {
 public:
  // Reports what is missing, if anything.
  static bool can_run(const std::string& purpose, Words tools = {});

  // `cri_settings` go into the table of containerd's CRI plugin.
  explicit Host(const std::string& cri_settings = {});
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host();

  // Copies a program of this machine into /usr/bin.
  void add_program(const std::string& name) const;
  void boot();

  // The image's name in containerd.
  [[nodiscard]] const std::string& image() const { return image_; }

  // Returns standard output. Throws, with both outputs, unless the status is 0.
  std::string must(const Words& command) const;
  [[nodiscard]] std::string read(const Path& path) const;
  [[nodiscard]] bool has(const Path& path) const;
  // Each of these changes when that unit restarts.
  [[nodiscard]] std::string run_of(const std::string& service) const;
  [[nodiscard]] Words runs() const;
  // Every path under /etc, /opt, /usr/local and pulld's folders in /var/lib, with each checksum.
  [[nodiscard]] std::string files() const;

  Machine machine;

 private:
  std::string image_;
};

}  // namespace pulld::test

#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/machine/machine.hpp"
#include "support/node/node.hpp"

namespace pulld::test {

using Words = std::vector<std::string>;

// These report what is missing, if anything.
[[nodiscard]] bool have_packages(const std::string& purpose);
[[nodiscard]] bool have_debian(const std::string& purpose);

// The package whose name ends so: that in $PULLD_PACKAGES, or else the one that prepare.sh made.
Path package(const std::string& ending);
Path package_in(const Path& folder, const std::string& ending);
// This machine's architecture, of the .deb, the .rpm and the tarball.
Path native_deb();
Path native_rpm();
Path native_tarball();

void unpack_tarball(const Path& tarball, const Path& folder);

// Each path below a folder, with its mode and its bytes or target.
using Snapshot = std::map<std::string, std::string>;
Snapshot snapshot(const Path& folder);
// The paths that only one has, or that differ.
Words differences(const Snapshot& one, const Snapshot& other);

// A containerd and a registry, for a pulld that runs under another root.
class Backend {
 public:
  explicit Backend(const Path& root);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend();

  std::string new_image();
  bool has(const std::string& image) { return node.runtime().has_image(image); }

  Registry registry;
  Node node;

 private:
  Path socket_;
  int images_ = 0;
};

// A fresh Debian under its own systemd, with a stand-in for the kubelet.
class Debian {
 public:
  Debian();

  std::string must(const Words& command) const;
  [[nodiscard]] bool has(const Path& path) const;
  [[nodiscard]] std::string read(const Path& path) const;
  [[nodiscard]] std::string run_of(const std::string& unit) const;

  // Returns the copy's path on the machine.
  std::string copy_in(const Path& file) const;
  // Returns the path of its installer.
  std::string unpack(const Path& tarball, const Path& folder = "/root/pulld") const;
  // Installs the .debs that download.sh left in that folder.
  void install_downloads(const std::string& name) const;
  // Installs rpm, with a database that has only what every RHEL has: a shell and systemd.
  void install_rpm(int systemd_version) const;

  [[nodiscard]] bool kubelet_uses_pulld() const;
  [[nodiscard]] bool kubelet_is_stock() const;

  void check_pull();
  // Leaves a pull halfway, with its layers under a lease, and returns the call that waits for it.
  Call pull_halfway(const std::string& name);
  void check_removed();

  Machine machine;
  Backend backend;

 private:
  CriClient pulld_;
};

}  // namespace pulld::test

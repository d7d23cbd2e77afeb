#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/net.hpp"
#include "support/process.hpp"

namespace pulld::test {

// A real systemd in private namespaces, with a journal, this build's pulld, and the shipped units
// and configuration installed and enabled. Paths given to it are the machine's own.
class Machine {
 public:
  // Reports what is missing, if anything.
  static bool can_run();

  Machine();
  // A copy of a distribution that has systemd, with nothing of pulld in it.
  explicit Machine(const Path& distribution);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  // Returns once start-up has finished, well or badly.
  void boot();
  // Without warning. /run is lost; /etc and /var stay.
  void power_off();

  // Where the test finds one of the machine's files or sockets.
  [[nodiscard]] Path host_path(const Path& path) const;
  void write(const Path& path, const std::string& text) const;
  // Puts a stand-in at /usr/bin/kubelet. It writes its flags to /run/kubelet.flags, and if they or
  // its config files name pulld's socket, it calls pulld and stays connected, as a kubelet does.
  void install_stand_in_kubelet() const;
  // Has multi-user.target want a unit of /etc/systemd/system.
  void enable(const std::string& unit) const;

  // systemd's process, as the test sees it. Its namespaces are the machine's.
  [[nodiscard]] const std::string& init_pid() const { return init_pid_; }
  Output run(const std::vector<std::string>& argv) const;
  // Throws if it fails.
  void systemctl(std::vector<std::string> arguments) const;
  [[nodiscard]] std::string property(const std::string& unit, const std::string& name) const;
  [[nodiscard]] std::string journal(const std::vector<std::string>& filters = {}) const;
  [[nodiscard]] HttpResponse get(int port, const std::string& target) const;

 private:
  void install_base_system() const;
  void install_pulld() const;

  TempDir dir_;
  Path cgroup_;
  std::optional<Process> namespaces_;
  std::string init_pid_;  // Empty unless systemd is up.
};

}  // namespace pulld::test

#include "support/machine/machine.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>

#include <future>
#include <sstream>
#include <stdexcept>

#include "pulld/base/files.hpp"
#include "support/needs.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

const Path units = "/etc/systemd/system";

constexpr const char* journal_config = "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\n";

constexpr const char* journal_socket = R"([Unit]
DefaultDependencies=no
[Socket]
ListenDatagram=/run/systemd/journal/socket
ListenStream=/run/systemd/journal/stdout
PassCredentials=yes
)";

constexpr const char* journal_service = R"([Unit]
DefaultDependencies=no
Requires=systemd-journald.socket
After=systemd-journald.socket
[Service]
Type=notify
ExecStart=/usr/lib/systemd/systemd-journald
StandardOutput=null
)";

std::string first_word(const std::string& text) {
  std::string word;
  std::istringstream{text} >> word;
  return word;
}

// This process's own folder in the cgroup v2 tree, which a hybrid system keeps under "unified".
Path own_cgroup() {
  const Path tree =
      fs::exists("/sys/fs/cgroup/cgroup.controllers") ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
  const std::string groups = "\n" + read_file("/proc/self/cgroup");
  const std::string marker = "\n0::";
  const std::size_t found = groups.find(marker);
  if (found == std::string::npos) return {};
  const std::size_t start = found + marker.size();
  return tree / Path{groups.substr(start, groups.find('\n', start) - start)}.relative_path();
}

// A cgroup's files cannot be removed; the folder goes once it has no processes and no children.
bool remove_cgroup(const Path& folder) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator{folder, error}) {
    if (entry.is_directory(error)) remove_cgroup(entry.path());
  }
  fs::remove(folder, error);
  return !error;
}

}  // namespace

bool Machine::can_run() {
  const std::string purpose = "the units under a real systemd";
  if (!have({"root", "/usr/lib/systemd/systemd", "unshare", "nsenter", "setpriv"}, purpose)) {
    return false;
  }
  if (fs::exists(own_cgroup() / "cgroup.procs")) {
    return true;
  }
  leave_out(purpose, "no cgroup v2 tree is mounted");
  return false;
}

Machine::Machine() : cgroup_{own_cgroup() / dir_.path().filename()} {
  install_base_system();
  install_pulld();
}

Machine::Machine(const Path& distribution) : cgroup_{own_cgroup() / dir_.path().filename()} {
  must_run({"cp", "--archive", distribution / ".", dir_ / "root"});
  write("/etc/systemd/journald.conf", journal_config);
}

Machine::~Machine() {
  namespaces_.reset();
  static_cast<void>(eventually([&] { return remove_cgroup(cgroup_); }));
}

void Machine::install_base_system() const {
  write("/etc/os-release", "ID=pulld-test\n");
  write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
  write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
  write("/etc/group", "root:x:0:\n");
  write("/etc/systemd/journald.conf", journal_config);
  // LeakSanitizer needs ptrace, which the unit forbids.
  write("/etc/systemd/system.conf", "[Manager]\nDefaultEnvironment=ASAN_OPTIONS=detect_leaks=0\n");

  const auto target = [&](const std::string& name, const std::string& needs) {
    write(units / name,
          fmt::format("[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\nWants={0}\nAfter={0}\n",
                      needs));
  };
  target("sysinit.target", "systemd-journald.service");
  target("sockets.target", "");
  target("basic.target", "sysinit.target sockets.target");
  write(units / "multi-user.target",
        "[Unit]\nAllowIsolate=yes\nRequires=basic.target\nAfter=basic.target\n");
  write(units / "systemd-journald.socket", journal_socket);
  write(units / "systemd-journald.service", journal_service);
}

void Machine::install_pulld() const {
  fs::create_directories(host_path("/usr/bin"));
  fs::copy_file(built_program("pulld"), host_path("/usr/bin/pulld"));
  write("/etc/pulld/config.yaml", read_file(source_dir() / "deploy/config.yaml"));
  for (const char* unit : {"pulld.service", "pulld.socket"}) {
    write(units / unit, read_file(source_dir() / "systemd" / unit));
  }
  enable("pulld.service");
}

void Machine::boot() {
  fs::create_directory(cgroup_);
  const Path log = dir_ / "boot.log";
  namespaces_.emplace(Command{
      .argv = {"bash", source_dir() / "test/support/machine/boot.sh", host_path("/"), cgroup_},
      .log = log});
  // Until this exists the root is still the host's, where systemctl would find the host's systemd.
  wait_for("systemd", [&] {
    if (!namespaces_->running()) throw std::runtime_error{"systemd did not boot:\n" + tail(log)};
    return fs::exists(host_path("/run/systemd/private"));
  });
  init_pid_ = first_word(read_file(fmt::format("/proc/{0}/task/{0}/children", namespaces_->pid())));
  wait_for("multi-user.target",
           [&] { return property("multi-user.target", "ActiveState") == "active"; });
}

void Machine::power_off() {
  init_pid_.clear();
  namespaces_.reset();
  wait_for("the machine's processes to end", [&] { return remove_cgroup(cgroup_); });
  fs::remove_all(host_path("/run"));
}

Path Machine::host_path(const Path& path) const {
  return dir_ / "root" / path.relative_path();
}

void Machine::write(const Path& path, const std::string& text) const {
  write_file(host_path(path), text);
}

void Machine::install_stand_in_kubelet() const {
  fs::create_directories(host_path("/usr/bin"));
  fs::copy_file(built_program("stand_in_kubelet"), host_path("/usr/bin/kubelet"));
}

void Machine::enable(const std::string& unit) const {
  must_run({"systemctl", "--root", host_path("/"), "enable", unit});
}

Output Machine::run(const std::vector<std::string>& argv) const {
  if (init_pid_.empty()) throw std::logic_error{"the machine is off"};
  Command command{.argv = {"nsenter", "--target", init_pid_, "--mount", "--pid", "--net", "--ipc",
                           "--uts", "--cgroup"},
                  // The test's own temporary folder is not on the machine.
                  .env = {{"TMPDIR", std::nullopt}}};
  command.argv.insert(command.argv.end(), argv.begin(), argv.end());
  return test::run(command);
}

void Machine::systemctl(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), "systemctl");
  if (const Output output = run(arguments); output.status != 0) {
    throw std::runtime_error{
        fmt::format("{}: {}\n{}", fmt::join(arguments, " "), output.err, journal())};
  }
}

std::string Machine::property(const std::string& unit, const std::string& name) const {
  const std::string line = run({"systemctl", "show", "--value", "--property", name, unit}).out;
  return line.substr(0, line.find('\n'));
}

std::string Machine::journal(const std::vector<std::string>& filters) const {
  std::vector<std::string> argv{"journalctl", "--no-pager", "--output=cat"};
  argv.insert(argv.end(), filters.begin(), filters.end());
  return run(argv).out;
}

HttpResponse Machine::get(int port, const std::string& target) const {
  // A network namespace belongs to a thread, and this one ends with the request.
  const auto from_inside = [&] {
    const std::string path = "/proc/" + init_pid_ + "/ns/net";
    const pulld::Descriptor network{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
    checked(::setns(network.get(), CLONE_NEWNET), "entering " + path);
    return http_get(port, target);
  };
  return std::async(std::launch::async, from_inside).get();
}

}  // namespace pulld::test

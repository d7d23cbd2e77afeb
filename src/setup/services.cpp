#include "services.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "edits.hpp"
#include "pulld/base/files.hpp"

namespace pulld::setup {
namespace {

// The marker is under /run, as a boot restarts every unit.
std::string marker_of(const std::string& unit) {
  return "/run/pulld-setup/" + unit;
}

}  // namespace

CommandResult run_program(const std::vector<std::string>& arguments) {
  constexpr int not_started = 127;
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return {not_started, std::strerror(errno)};
  const Descriptor reading{ends[0]};
  Descriptor writing{ends[1]};

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  writing.reset();
  if (error != 0) return {not_started, arguments[0] + ": " + std::strerror(error)};

  CommandResult result;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0;
       (size = TEMP_FAILURE_RETRY(::read(reading.get(), buffer.data(), buffer.size()))) > 0;) {
    result.output.append(buffer.data(), size);
  }
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

void pause_briefly() {
  std::this_thread::sleep_for(std::chrono::milliseconds{250});
}

DaemonReport ask_pulld(const Environment& environment, const std::string& socket) {
  DaemonReport daemon = environment.ask_daemon(socket);
  for (int attempt = 0; attempt < 20 && !daemon.error && !daemon.runtime_reachable; ++attempt) {
    environment.pause();
    daemon = environment.ask_daemon(socket);
  }
  return daemon;
}

Services::Services(Tree node, const Environment& environment)
    : node_{std::move(node)},
      environment_{environment},
      available_{node_.is_live() && node_.is_directory("/run/systemd/system")} {}

void Services::systemctl(std::vector<std::string> arguments) const {
  if (!available_) return;
  arguments.insert(arguments.begin(), "systemctl");
  const CommandResult result = environment_.run(arguments);
  if (result.status == 0) return;
  std::string command;
  for (const std::string& argument : arguments) command += argument + ' ';
  throw std::runtime_error(command + "failed: " + std::string{trim(result.output)});
}

// systemd's id for the unit's present run, or "" if it does not run.
std::string Services::invocation(const std::string& unit) const {
  if (!available_) return "";
  const CommandResult result = environment_.run(
      {"systemctl", "show", "--property=InvocationID", "--property=MainPID", unit});
  if (result.status != 0) {
    throw std::runtime_error("systemctl show failed: " + std::string{trim(result.output)});
  }
  std::string id;
  for (const std::string& line : split_lines(result.output)) {
    if (trim(line) == "MainPID=0") return "";
    if (line.starts_with("InvocationID=")) id = line;
  }
  return id;
}

bool Services::stopped_cleanly(const std::string& unit) const {
  if (!available_) return false;
  const std::vector<std::string> lines = split_lines(
      environment_
          .run({"systemctl", "show", "--property=ActiveState,ExecMainCode,ExecMainStatus", unit})
          .output);
  // The code 1 is CLD_EXITED.
  return std::ranges::all_of(
      std::array{"ActiveState=inactive\n", "ExecMainCode=1\n", "ExecMainStatus=0\n"},
      [&lines](const char* line) { return std::ranges::count(lines, line) > 0; });
}

void Services::mark_outdated(const std::string& unit) const {
  const std::string id = invocation(unit);
  if (id.empty()) return;
  const std::string marker = node_.on_disk(marker_of(unit));
  std::filesystem::create_directories(parent_of(marker));
  write_file_atomically(marker, id, 0644);
}

bool Services::is_outdated(const std::string& unit) const {
  const Content marked = available_ ? node_.read(marker_of(unit)) : std::nullopt;
  return marked && *marked == invocation(unit);
}

}  // namespace pulld::setup

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>

#include "pulld/base/files.hpp"
#include "pulld/setup/commands.hpp"

namespace pulld::setup {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

// systemctl waits for a unit to start, which takes minutes on k3s.
seconds time_limit(const std::string& program) {
  return seconds{program == "systemctl" ? 300 : 30};
}

// False if the deadline comes before the end.
bool read_to_end(const Descriptor& pipe, Clock::time_point deadline, std::string& text) {
  std::array<char, 4096> buffer{};
  for (pollfd wanted{pipe.get(), POLLIN, 0};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0 || TEMP_FAILURE_RETRY(::poll(&wanted, 1, static_cast<int>(left))) == 0) {
      return false;
    }
    const ssize_t size = TEMP_FAILURE_RETRY(::read(pipe.get(), buffer.data(), buffer.size()));
    if (size <= 0) return true;
    text.append(buffer.data(), size);
  }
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
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  writing.reset();
  if (error != 0) return {not_started, arguments[0] + ": " + std::strerror(error)};

  CommandResult result;
  const seconds limit = time_limit(arguments[0]);
  if (!read_to_end(reading, Clock::now() + limit, result.output)) {
    ::kill(child, SIGKILL);
    result.output += fmt::format("\n{} did not end within {} s\n", arguments[0], limit.count());
  }
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

}  // namespace pulld::setup

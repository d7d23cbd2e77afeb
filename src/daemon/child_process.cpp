#include "child_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>
#include <system_error>

#include "service_manager.hpp"
#include "signals.hpp"

namespace pulld::daemon {
namespace {

// The socket is passed as systemd passes it, but under the parent's pid, since the child's is not
// known beforehand.
constexpr int socket_number = SD_LISTEN_FDS_START;
constexpr int lock_number = socket_number + 1;
constexpr const char* parent_variable = "PULLD_PARENT_PID";
constexpr const char* lock_variable = "PULLD_HAS_SOCKET_LOCK";

std::vector<std::string> environment_for_child(bool has_lock) {
  std::vector<std::string> variables{fmt::format("{}={}", parent_variable, ::getpid()),
                                     fmt::format("LISTEN_PID={}", ::getpid()), "LISTEN_FDS=1"};
  if (has_lock) variables.push_back(fmt::format("{}=1", lock_variable));
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view{*variable}.starts_with("LISTEN_")) variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& arguments,
                           const server::ListeningSocket& socket) {
  const bool has_lock = socket.lock_descriptor() >= 0;
  // Out of the way of the socket's new number.
  const Descriptor lock{::fcntl(socket.lock_descriptor(), F_DUPFD_CLOEXEC, lock_number + 1)};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket.descriptor(), socket_number);
  if (has_lock) ::posix_spawn_file_actions_adddup2(&actions, lock.get(), lock_number);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, has_lock ? lock_number + 1 : lock_number);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t blocked = handled_signals();
  ::sigdelset(&blocked, SIGTERM);
  ::posix_spawnattr_setsigmask(&attributes, &blocked);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  // Unlike /proc/self/exe, this path leads to the new file after an upgrade.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* program = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  const std::vector<std::string> environment = environment_for_child(has_lock);
  const int error = ::posix_spawn(&pid_, program, &actions, &attributes,
                                  pointers_to(arguments).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error{error, std::generic_category(), program};
}

void ChildProcess::signal(int number) const {
  ::kill(pid_, number);
}

std::optional<std::string> ChildProcess::reap() const {
  int status = 0;
  if (::waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
  return WIFEXITED(status) ? fmt::format("exit status {}", WEXITSTATUS(status))
                           : fmt::format("signal {}", WTERMSIG(status));
}

std::optional<server::ListeningSocket> inherited_socket() {
  Descriptor lock;
  if (const char* parent = std::getenv(parent_variable)) {
    service_manager::inherit_from(std::stoi(parent));
    if (std::getenv(lock_variable) != nullptr) lock.reset(lock_number);
    ::unsetenv(parent_variable);
    ::unsetenv(lock_variable);
  }
  Descriptor socket = service_manager::take_socket();
  if (!socket) return std::nullopt;
  return server::ListeningSocket::inherit(std::move(socket), std::move(lock));
}

}  // namespace pulld::daemon

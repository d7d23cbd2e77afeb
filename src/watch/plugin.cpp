#include "plugin.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <cstring>

#include "pulld/base/files.hpp"
#include "pulld/base/text.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::watch {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string name{*variable, std::strcspn(*variable, "=")};
    if (!changes.contains(name)) variables.emplace_back(*variable);
  }
  for (const auto& [name, value] : changes) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

// The child leads a process group of its own, so that what it starts can be killed with it.
Result<pid_t> spawn(const PluginCommand& command, int input, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // Asio's sockets are not closed on exec.
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t ignored;
  sigemptyset(&ignored);
  sigaddset(&ignored, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &ignored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> words{command.program};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  std::vector<std::string> variables = environment_with(command.environment);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, command.program.c_str(), &files, &attributes,
                                 pointers_to(words).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return Failure{std::strerror(error)};
  return pid;
}

}  // namespace

// It outlives its PluginRun until the process has been reaped.
class PluginRun::Child : public std::enable_shared_from_this<Child> {
 public:
  Child(asio::io_context& io, std::string program, Done done)
      : program_{std::move(program)},
        done_{std::move(done)},
        exits_{io, SIGCHLD},
        pipe_{io},
        deadline_{io} {}

  void start(const PluginCommand& command, const std::string& input, Duration time_limit) {
    const Result<pid_t> pid = spawn_with_pipe(command, input);
    if (!pid) {
      fail_after({}, "cannot be run: " + pid.problem());
      return;
    }
    pid_ = *pid;
    fail_after(time_limit, "did not end within " + format_elapsed(time_limit));
    await_output();
    await_exit();
  }

  void abandon() {
    done_ = nullptr;
    deadline_.cancel();
    if (pid_ > 0) ::kill(-pid_, SIGKILL);
    error_code ignored;
    pipe_.close(ignored);
  }

 private:
  Result<pid_t> spawn_with_pipe(const PluginCommand& command, const std::string& input) {
    // Unlike a pipe, a file in memory takes all the input without a reader.
    const Descriptor input_file{::memfd_create("plugin-input", MFD_CLOEXEC)};
    std::array<int, 2> ends{};
    if (!input_file || ::pwrite(input_file.get(), input.data(), input.size(), 0) < 0 ||
        ::pipe2(ends.data(), O_CLOEXEC) != 0) {
      return Failure{std::strerror(errno)};
    }
    Descriptor ours{ends[0]};
    const Descriptor theirs{ends[1]};
    error_code error;
    pipe_.assign(ours.get(), error);
    if (error) return Failure{error.message()};
    ::fcntl(ours.release(), F_SETFL, O_NONBLOCK);
    return spawn(command, input_file.get(), theirs.get());
  }

  void await_output() {
    pipe_.async_wait(asio::posix::descriptor_base::wait_read,
                     [self = shared_from_this()](error_code error) {
                       if (!error && self->read_output()) self->await_output();
                     });
  }

  // Says whether more may come.
  bool read_output() {
    std::array<char, 4096> buffer{};
    while (done_) {
      const ssize_t count = ::read(pipe_.native_handle(), buffer.data(), buffer.size());
      if (count <= 0) return count < 0 && errno == EAGAIN;
      output_.append(buffer.data(), count);
      if (output_.size() > limits::plugin_output_bytes) {
        fail(fmt::format("printed over {} bytes", limits::plugin_output_bytes));
      }
    }
    return false;
  }

  // The pipe's end is no sign of the plugin's: a daemon that it started may hold the pipe open.
  void await_exit() {
    exits_.async_wait([self = shared_from_this()](error_code error, int) {
      if (error) return;
      int status = 0;
      if (::waitpid(self->pid_, &status, WNOHANG) == 0) {
        self->await_exit();
      } else {
        self->exited(status);
      }
    });
  }

  void exited(int status) {
    pid_ = 0;
    read_output();
    if (WIFSIGNALED(status)) {
      fail(fmt::format("was killed by signal {}", WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
      fail(fmt::format("exited with status {}", WEXITSTATUS(status)));
    } else {
      finish(std::move(output_));
    }
  }

  void fail_after(Duration delay, std::string what) {
    deadline_.after(delay, [this, what = std::move(what)] { shared_from_this()->fail(what); });
  }

  void fail(const std::string& what) { finish(Failure{program_ + ' ' + what}); }

  void finish(Result<std::string> result) {
    const Done done = std::move(done_);
    abandon();
    if (done) done(std::move(result));
  }

  std::string program_;
  Done done_;
  asio::signal_set exits_;
  asio::posix::stream_descriptor pipe_;
  runtime::Timer deadline_;
  pid_t pid_ = 0;
  std::string output_;
};

PluginRun::PluginRun(asio::io_context& io, const PluginCommand& command, const std::string& input,
                     Done done, Duration time_limit)
    : child_{std::make_shared<Child>(io, command.program, std::move(done))} {
  child_->start(command, input, time_limit);
}

PluginRun::~PluginRun() {
  child_->abandon();
}

}  // namespace pulld::watch

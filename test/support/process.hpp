#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/wait.hpp"

namespace pulld::test {

// Changes to this process's environment; std::nullopt unsets a variable.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Command {
  std::vector<std::string> argv;  // The first is looked up on PATH.
  Environment env;
  std::string input;  // All of standard input.
  Path directory;     // Empty is the current one.
  Path log;           // Process appends both outputs to it; empty leaves them ours.
};

struct Output {
  int status = 0;  // As a shell reports it: the exit code, or 128 plus the signal.
  std::string out;
  std::string err;
};

// A child process. It is killed when this object or the thread that started it ends.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running();
  void signal(int number);
  // Returns the status, as in Output. Throws if the process outlasts the limit.
  int wait(Duration limit = patience);
  // Signals, then waits.
  int stop(int signal_number = SIGTERM);

 private:
  friend Output run(const Command& command, Duration limit);
  Process(const Command& command, int out, int err);

  std::string name_;
  pid_t pid_ = -1;
  std::optional<int> status_;
};

// A process that one of the test's own has started. It is killed when this object ends.
class Descendant {
 public:
  explicit Descendant(pid_t pid);
  Descendant(const Descendant&) = delete;
  Descendant& operator=(const Descendant&) = delete;
  ~Descendant();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const;
  void signal(int number) const;

 private:
  pid_t pid_;
  int descriptor_;  // A pidfd, which never comes to mean another process.
};

// Runs a command to its end and captures what it prints.
Output run(const Command& command, Duration limit = patience);

// Returns standard output. Throws, with both outputs, unless the status is 0.
std::string must_run(const std::vector<std::string>& argv, Duration limit = patience);

// What /proc says about a running process, over all its threads.
struct Usage {
  Bytes resident = 0;
  Duration cpu{};
  long wakeups = 0;  // Voluntary context switches.
  int threads = 0;
  int descriptors = 0;
};
Usage usage_of(pid_t pid);

}  // namespace pulld::test

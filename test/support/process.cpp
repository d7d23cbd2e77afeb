#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <ctime>
#include <iterator>
#include <stdexcept>

#include "support/descriptor.hpp"
#include "support/needs.hpp"

namespace pulld::test {
namespace {

Path path_of(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

// Unlike a pipe it never fills, so neither side can block the other.
Descriptor memory_file(std::string_view content = {}) {
  Descriptor file{checked(::memfd_create("stdio", MFD_CLOEXEC), "memfd_create")};
  checked(::pwrite(file.get(), content.data(), content.size(), 0), "pwrite");
  return file;
}

Descriptor open_log(const Path& log) {
  if (log.empty()) return Descriptor{};
  return Descriptor{
      checked(::open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644), log)};
}

std::vector<std::string> environment_with(const Environment& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> c_array(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(const Command& command, int out, int err) {
  const auto program = find_tool(command.argv.at(0));
  if (!program) throw std::runtime_error("no such program: " + command.argv[0]);
  auto arguments = command.argv;
  auto environment = environment_with(command.env);
  const auto argv = c_array(arguments);
  const auto envp = c_array(environment);
  const Descriptor input = memory_file(command.input);
  const pid_t parent = ::getpid();

  const pid_t child = checked(::fork(), "fork");
  if (child > 0) return child;

  // Another thread may hold the allocator's lock, so the child makes system calls only.
  sigset_t none{};
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE}) (void)::signal(number, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(input.get(), STDIN_FILENO);
  if (out >= 0) ::dup2(out, STDOUT_FILENO);
  if (err >= 0) ::dup2(err, STDERR_FILENO);
  const bool in_place = command.directory.empty() || ::chdir(command.directory.c_str()) == 0;
  if (in_place && ::getppid() == parent) ::execve(program->c_str(), argv.data(), envp.data());
  ::_exit(127);
}

long status_field(const Path& status_file, const std::string& name) {
  const std::string text = read_file(status_file);
  const auto at = text.find("\n" + name + ":");
  return at == std::string::npos ? 0 : std::stol(text.substr(at + name.size() + 2));
}

}  // namespace

Process::Process(const Command& command) : name_{command.argv.at(0)} {
  const Descriptor log = open_log(command.log);
  pid_ = spawn(command, log.get(), log.get());
}

Process::Process(const Command& command, int out, int err)
    : name_{command.argv.at(0)}, pid_{spawn(command, out, err)} {}

Process::~Process() {
  if (!running()) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool Process::running() {
  int raw = 0;
  if (!status_ && ::waitpid(pid_, &raw, WNOHANG) != 0) {
    status_ = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
  }
  return !status_;
}

void Process::signal(int number) {
  if (running()) ::kill(pid_, number);
}

int Process::wait(Duration limit) {
  const auto ended = [this] { return !running(); };
  wait_for(name_ + " to exit", ended, limit);
  return status_.value_or(-1);
}

int Process::stop(int signal_number) {
  signal(signal_number);
  return wait();
}

Descendant::Descendant(pid_t pid)
    : pid_{pid}, descriptor_{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))} {}

Descendant::~Descendant() {
  signal(SIGKILL);
  ::close(descriptor_);
}

bool Descendant::running() const {
  pollfd ended{descriptor_, POLLIN, 0};
  return descriptor_ >= 0 && ::poll(&ended, 1, 0) == 0;
}

void Descendant::signal(int number) const {
  ::syscall(SYS_pidfd_send_signal, descriptor_, number, nullptr, 0);
}

Output run(const Command& command, Duration limit) {
  const Descriptor out = memory_file();
  const Descriptor err = memory_file();
  // Appending keeps the writes of a child's own children from overwriting each other.
  for (const int fd : {out.get(), err.get()}) ::fcntl(fd, F_SETFL, O_APPEND);
  const int status = Process{command, out.get(), err.get()}.wait(limit);
  return {.status = status, .out = read_file(path_of(out)), .err = read_file(path_of(err))};
}

std::string must_run(const std::vector<std::string>& argv, Duration limit) {
  const Output output = run({.argv = argv}, limit);
  if (output.status == 0) return output.out;
  std::string line;
  for (const auto& word : argv) line += word + " ";
  throw std::runtime_error(line + "ended with status " + std::to_string(output.status) + ":\n" +
                           output.out + output.err);
}

Usage usage_of(pid_t pid) {
  using std::filesystem::directory_iterator;
  const Path proc = "/proc/" + std::to_string(pid);
  Usage usage{.resident = status_field(proc / "status", "VmRSS") * kibibyte};
  for (const auto& task : directory_iterator{proc / "task"}) {
    usage.wakeups += status_field(task.path() / "status", "voluntary_ctxt_switches");
    ++usage.threads;
  }
  usage.descriptors = static_cast<int>(std::distance(directory_iterator{proc / "fd"}, {}));
  clockid_t clock{};
  timespec cpu{};
  if (::clock_getcpuclockid(pid, &clock) == 0 && ::clock_gettime(clock, &cpu) == 0) {
    usage.cpu = std::chrono::seconds{cpu.tv_sec} + std::chrono::nanoseconds{cpu.tv_nsec};
  }
  return usage;
}

}  // namespace pulld::test

#include "services.hpp"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "edits.hpp"
#include "pulld/base/files.hpp"

namespace pulld::setup {
namespace {

constexpr std::chrono::milliseconds pause_length{250};

// The marker is under /run, as a boot restarts every unit.
std::string marker_of(const std::string& unit) {
  return "/run/pulld-setup/" + unit;
}

}  // namespace

void pause_briefly() {
  std::this_thread::sleep_for(pause_length);
}

// A question can take long, and a test's pauses take no time, so both are counted.
bool await(const Environment& environment, std::chrono::seconds limit,
           const std::function<bool()>& question) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (auto pauses_left = limit / pause_length; !question(); --pauses_left) {
    if (pauses_left == 0 || std::chrono::steady_clock::now() >= deadline) return false;
    environment.pause();
  }
  return true;
}

DaemonReport ask_pulld(const Environment& environment, const std::string& socket) {
  DaemonReport daemon;
  await(environment, std::chrono::seconds{5}, [&] {
    daemon = environment.ask_daemon(socket);
    return daemon.error || daemon.runtime_reachable;
  });
  return daemon;
}

std::string last_complaint(const std::string& log) {
  constexpr std::size_t longest = 400;
  const std::vector<std::string> lines = split_lines(trim(log));
  if (lines.empty()) return "it says nothing";
  // A Go program that panics ends with its stack, and containerd runs on without a plugin.
  const auto cause = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& one) {
    return RE2::PartialMatch(one, R"(^panic: |failed to load plugin.*\bcri\b)");
  });
  std::string line{trim(cause == lines.rend() ? lines.back() : *cause)};
  RE2::Replace(&line, R"re(^.*?\berr(?:or)?"?[=:]"((?:[^"\\]|\\.)*)".*)re", "\\1");
  RE2::GlobalReplace(&line, R"(\\+")", "\"");
  // The kubelet ends a complaint about its settings with all of them, secrets included.
  return line.substr(0, std::min(line.find(", path: &"), longest));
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
  throw std::runtime_error(
      command + "failed: " + absl::StrReplaceAll(std::string{trim(result.output)}, {{"\n", " "}}));
}

Services::State Services::state_of(const std::string& unit) const {
  if (!available_) return {};
  const CommandResult result = environment_.run(
      {"systemctl", "show",
       "--property=InvocationID,MainPID,SubState,NRestarts,ExecMainStartTimestampMonotonic", unit});
  if (result.status != 0) {
    throw std::runtime_error("systemctl show failed: " + std::string{trim(result.output)});
  }
  const auto property = [&result](const std::string& name) {
    std::string value;
    RE2::PartialMatch(result.output, "(?m)^" + name + "=(.*)$", &value);
    return value;
  };
  State state{.failing =
                  property("SubState") == "auto-restart" || property("SubState") == "failed"};
  if (property("MainPID") == "0") return state;
  // This is also the form in the markers that release 0.1.0 left under /run.
  state.invocation = "InvocationID=" + property("InvocationID") + '\n';
  long microseconds = 0;
  if (RE2::FullMatch(property("ExecMainStartTimestampMonotonic"), R"((\d+))", &microseconds)) {
    state.age = std::chrono::steady_clock::now().time_since_epoch() -
                std::chrono::microseconds{microseconds};
    state.on_trial = property("NRestarts") != "0" && *state.age < time_to_settle;
  }
  return state;
}

// A unit that keeps failing has a process now and then, as a kubelet has before its node joins.
Services::State Services::steady_state_of(const std::string& unit) const {
  State first = state_of(unit);
  const auto has_ended = [&] { return invocation(unit) != first.invocation; };
  if (first.on_trial && await(environment_, time_to_settle, has_ended)) return {.failing = true};
  return first;
}

std::optional<std::filesystem::file_time_type> Services::known_since(
    const std::string& unit) const {
  if (is_outdated(unit)) return std::filesystem::last_write_time(node_.on_disk(marker_of(unit)));
  const auto age = state_of(unit).age;
  if (!age) return std::nullopt;
  return std::filesystem::file_time_type::clock::now() - *age;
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
  const std::string id = steady_invocation(unit);
  if (id.empty()) return;
  const std::string marker = node_.on_disk(marker_of(unit));
  std::filesystem::create_directories(parent_of(marker));
  write_file_atomically(marker, id, 0644);
}

void Services::mark_current(const std::string& unit) const {
  if (available_) std::filesystem::remove(node_.on_disk(marker_of(unit)));
}

std::string Services::last_words(const std::string& unit) const {
  return last_complaint(
      environment_
          .run({"journalctl", "--quiet", "--lines=200", "--output=cat", "_SYSTEMD_UNIT=" + unit})
          .output);
}

bool Services::is_unproven(const std::string& unit) const {
  return available_ && node_.exists(marker_of(unit));
}

bool Services::is_outdated(const std::string& unit) const {
  const Content marked = available_ ? node_.read(marker_of(unit)) : std::nullopt;
  return marked && *marked == invocation(unit);
}

}  // namespace pulld::setup

// scripts/demo as a newcomer runs it. It makes its own namespaces, so this program stays outside.

#include <regex>
#include <set>

#include "support/catch.hpp"
#include "support/needs.hpp"
#include "support/process.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

// If the tests were built elsewhere, the script has everything to build.
constexpr Duration build_patience = std::chrono::minutes{45};

Command demo() {
  return {.argv = {source_dir() / "scripts/demo"}};
}

bool has_line(const std::string& text, const std::string& pattern) {
  return std::regex_search(text, std::regex{"\n" + pattern + "\n"});
}

// The names of the processes that have this variable in their environment.
std::multiset<std::string> processes_with(const std::string& variable) {
  std::multiset<std::string> names;
  for (const auto& process : fs::directory_iterator{"/proc"}) {
    if (read_file(process.path() / "environ").find(variable) == std::string::npos) continue;
    const std::string name = read_file(process.path() / "comm");
    names.insert(name.substr(0, name.find('\n')));
  }
  return names;
}

TEST_CASE("the demo shows one status and the times, as plain text in a pipe") {
  if (!have({"root", "containerd"}, "scripts/demo")) return left_out();
  const Output output = run(demo(), build_patience);
  INFO(output.out << output.err);
  REQUIRE(output.status == 0);

  const std::string time = " +[0-9.]+s";
  CHECK(has_line(output.out, "large +100 MB" + time + time + time + time));
  CHECK(has_line(output.out, "hung .* hung +- +hung"));
  const std::string blocked_only_in_serial = " .* never" + time + time;
  for (const std::string small : {"web", "worker", "sidecar"}) {
    CHECK(has_line(output.out, small + blocked_only_in_serial));
  }
  CHECK(has_line(output.out, ".*/large:v1 +default/large .*"));
  CHECK(output.out.find("\nID  ") == output.out.rfind("\nID  "));
  CHECK(output.err.empty());
  CHECK(output.out.find_first_of("\x1b\r") == std::string::npos);
}

TEST_CASE("Ctrl-C leaves no process or mount of the demo") {
  if (!have({"root", "containerd"}, "interrupting scripts/demo")) return left_out();
  const TempDir dir;
  const std::string mounts = read_file("/proc/self/mounts");
  const std::string marker = "PULLD_DEMO_RUN=" + dir.path().string();
  Command command = demo();
  command.env["PULLD_DEMO_RUN"] = dir.path();
  command.log = dir / "output";
  Process script{command};
  const auto under_way = [&] {
    return read_file(command.log).find("/large:v1") != std::string::npos;
  };
  wait_for(
      "the pulls", [&] { return under_way() || !script.running(); }, build_patience);
  INFO(read_file(command.log));
  REQUIRE(processes_with(marker).count("containerd") == 3);

  CHECK(script.stop(SIGINT) == 128 + SIGINT);
  CHECK(processes_with(marker).empty());
  CHECK(read_file("/proc/self/mounts") == mounts);
}

}  // namespace
}  // namespace pulld::test

// What pullctl does without a pulld, and the manuals that describe it.

#include <iterator>
#include <set>
#include <sstream>

#include "support/catch.hpp"
#include "support/fake_runtime.hpp"
#include "support/process.hpp"

namespace pulld::test {
namespace {

using Words = std::vector<std::string>;

Output pullctl(const Path& socket, Words arguments) {
  arguments.insert(arguments.begin(), built_program("pullctl"));
  return run({.argv = arguments, .env = {{"PULLD_ENDPOINT", "unix://" + socket.string()}}});
}

// The first word of each entry under a heading of --help; of "-o,--output", the long form.
std::set<std::string> listed(const std::string& help, const std::string& heading) {
  std::set<std::string> words;
  std::istringstream lines{help.substr(help.find(heading + ":\n"))};
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    if (!line.starts_with("  ") || line[2] == ' ') continue;
    const std::string word = line.substr(2, line.find_first_of(" [", 2) - 2);
    words.insert(word.substr(word.find(',') + 1));
  }
  return words;
}

// What bash offers for the last word.
std::set<std::string> completions(const Words& words) {
  const char* const script = R"sh(eval "$("$1" completion bash)"
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _pullctl "$1"
    echo "${COMPREPLY[@]}")sh";
  Words argv{"bash", "-c", script, "bash", built_program("pullctl")};
  argv.insert(argv.end(), words.begin(), words.end());
  std::istringstream offered{must_run(argv)};
  return {std::istream_iterator<std::string>{offered}, {}};
}

std::string manual(const std::string& name) {
  std::string text = read_file(source_dir() / "docs/man" / name);
  std::erase(text, '\\');
  return text;
}

TEST_CASE("bad usage exits with 2 and names the cause") {
  const auto [arguments, cause] = GENERATE(table<Words, std::string>({
      {Words{}, "Usage"},
      {Words{"stats"}, "stats"},
      {Words{"status", "-o", "xml"}, "xml"},
      {Words{"status", "--endpoint", "tcp://localhost:1"}, "unix:///PATH"},
      {Words{"pull"}, "IMAGE"},
      {Words{"pull", "app", "--priority", "high"}, "critical"},
      {Words{"pull", "app", "--password", "x"}, "--password"},
      {Words{"pull", "app", "-u", "me"}, "--password-stdin"},
      {Words{"pull", "app", "-u", "me", "--password-stdin"}, "no password"},
      {Words{"pull", "app", "--docker-config", "/nonexistent"}, "/nonexistent"},
      {Words{"cancel"}, "--pod"},
      {Words{"cancel", "--pod", "web"}, "NAMESPACE/NAME"},
      {Words{"pause", "--for", "10"}, "such as 90s"},
      {Words{"history", "--last", "-1"}, "--last"},
      {Words{"history", "--pod", ""}, "NAMESPACE/NAME"},
      {Words{"status", "--pod", "shop/"}, "NAMESPACE/NAME"},
      {Words{"history", "--image", ""}, "--image"},
      {Words{"report", "--since", "12"}, "such as 90m"},
      {Words{"report", "--since", "1h", "--until", "2h"}, "is after --until"},
      {Words{"help", "stats"}, "no command stats"},
      {Words{"doctor", "--root", "/nonexistent"}, "--root"},
  }));
  const TempDir dir;
  const Output output = pullctl(dir / "absent.sock", arguments);
  CHECK(output.status == 2);
  CHECK(output.out.empty());
  CHECK_THAT(output.err, contains(cause));
}

TEST_CASE("an unreachable pulld exits with 3 and names the socket") {
  const TempDir dir;
  for (const Words& arguments :
       {Words{"status"}, {"status", "-w"}, {"pull", "app"}, {"warm"}, {"version"}}) {
    const Output output = pullctl(dir / "absent.sock", arguments);
    CHECK(output.status == 3);
    CHECK_THAT(output.err, contains(dir / "absent.sock") && contains("No such file"));
  }

  const FakeRuntime runtime{dir / "runtime.sock"};
  const Output output = pullctl(runtime.socket(), {"status"});
  CHECK(output.status == 3);
  CHECK_THAT(output.err, contains("another program"));
}

TEST_CASE("setup names the flag that is wrong") {
  const TempDir image;
  const auto setup = [&](const char* address) {
    return pullctl(image / "absent.sock",
                   {"setup", "--root", image.path(), "--metrics-address", address});
  };
  CHECK(setup("10270").status == 2);
  CHECK_THAT(setup("node-1:10270").err, contains("--metrics-address: must be"));
  CHECK_THAT(setup("").err, contains("--root takes a node's root folder"));
}

TEST_CASE("kubectl's habits work") {
  const std::string program = built_program("pullctl");
  CHECK(must_run({program, "help"}) == must_run({program, "--help"}));
  CHECK(must_run({program, "help", "pull"}) == must_run({program, "pull", "--help"}));
  const TempDir dir;
  for (const char* flag : {"-o=json", "-ojson", "--output=json"}) {
    CHECK_THAT(pullctl(dir / "absent.sock", {"version", flag}).out, contains("{"));
  }
}

TEST_CASE("completion and the manual know every command and flag") {
  const std::string program = built_program("pullctl");
  const std::string help = must_run({program, "--help"});
  CHECK(completions({""}) == listed(help, "Subcommands"));
  CHECK(completions({"--"}) == listed(help, "Options"));
  CHECK(completions({"pull", "--priority", "b"}) == std::set<std::string>{"background"});
  CHECK(completions({"setup", "--flavour", ""}).contains("kubeadm"));

  const std::string page = manual("pullctl.1");
  for (const std::string& command : listed(help, "Subcommands")) {
    const auto flags = listed(must_run({program, command, "--help"}), "Options");
    CHECK(completions({command, "--"}) == flags);
    CHECK_THAT(page, contains(".SS " + command));
    for (const std::string& flag : flags) CHECK_THAT(page, contains(flag));
  }
}

TEST_CASE("pulld's manual knows every flag") {
  for (const std::string& flag : listed(must_run({built_program("pulld"), "--help"}), "Options")) {
    CHECK_THAT(manual("pulld.8"), contains(flag));
  }
}

}  // namespace
}  // namespace pulld::test

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <regex>

#include "rig.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

TEST_CASE_METHOD(WatchRig,
                 "it is ready with nothing there, makes no core dump, and stops cleanly") {
  const Descriptor systemd{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  sockaddr_un address{.sun_family = AF_UNIX};
  (dir / "notify").native().copy(address.sun_path, sizeof address.sun_path - 1);
  checked(::bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  pulld.reset();
  write_file(dir / "etc/kubeconfig", "{");
  start({}, {{"NOTIFY_SOCKET", dir / "notify"}});

  std::array<char, 64> notice{};
  wait_for("a notice", [&] { return ::recv(systemd.get(), notice.data(), 63, 0) > 0; });
  CHECK(std::string{notice.data()} == "READY=1");
  CHECK(std::regex_search(read_file("/proc/" + std::to_string(process->pid()) + "/limits"),
                          std::regex{"core file size +0 +0 "}));
  await_log("not valid YAML");
  await_log("not connected to pulld");
  CHECK(process->stop() == 0);
}

TEST_CASE_METHOD(WatchRig, "a plugin that hangs does not outlive it") {
  write_script("etc/plugin", "echo $$ >draft; mv draft pid; exec sleep 1000");
  write_kubeconfig("exec: {command: ./plugin, apiVersion: v1}");
  start();
  CHECK(pulld->next_text() == "starting");
  wait_for("the plugin", [this] { return exists(dir / "pid"); });
  const Path command = "/proc/" + std::to_string(std::stoi(read_file(dir / "pid"))) + "/cmdline";
  CHECK(process->stop() == 0);
  CHECK(eventually([&command] { return read_file(command).empty(); }));
}

TEST_CASE("pulld-watch explains a wrong command line") {
  const std::string program = built_program("pulld-watch");
  const TempDir dir;
  const Output missing = run({.argv = {program, "--endpoint", "unix://" + (dir / "s").string()}});
  CHECK(missing.status == 2);
  CHECK_THAT(missing.err, contains("--kubeconfig"));
  const Output relative = run({.argv = {program, "--kubeconfig", dir / "k", "--endpoint", "s"}});
  CHECK(relative.status == 2);
  CHECK_THAT(relative.err, contains("absolute path"));
}

TEST_CASE("the manual and the man page have every flag of pulld-watch") {
  const std::string help = must_run({built_program("pulld-watch"), "--help"});
  const std::string man = std::regex_replace(read_file(source_dir() / "docs/man/pulld-watch.8"),
                                             std::regex{R"(\\-)"}, "-");
  const std::regex flag{"--[a-z-]+"};
  const std::vector<std::string> flags{std::sregex_token_iterator{help.begin(), help.end(), flag},
                                       {}};
  REQUIRE(flags.size() >= 8);
  for (const std::string& name : flags) {
    CHECK_THAT(man, contains(name));
    CHECK_THAT(read_file(source_dir() / "docs/pulld-watch.md"), contains(name));
  }
}

}  // namespace
}  // namespace pulld::test

// Who gets in, and what happens past the limits.

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <future>

#include "integration/raw_call.hpp"
#include "integration/rig.hpp"
#include "pulld/base/limits.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"
#include "support/net.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

Command pulld_on(const TempDir& dir, const Path& listen, const Path& runtime) {
  write_file(dir / "config.yaml",
             fmt::format("apiVersion: pulld.config/v1\nkind: PulldConfiguration\n"
                         "listenEndpoint: unix://{}\ncontainerRuntimeEndpoint: unix://{}\n"
                         "metricsBindAddress: ''\n",
                         listen.string(), runtime.string()));
  return {.argv = {built_program("pulld"), "--config", dir / "config.yaml"}};
}

void check_refuses_to_start(const Command& command, const std::string& reason) {
  const Output output = run(command);
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains(reason));
}

// A gRPC server speaks first, so a connection that ends without a byte was refused.
bool admitted(const Descriptor& connection) {
  char byte = 0;
  return ::recv(connection.get(), &byte, 1, 0) == 1;
}

TEST_CASE("the socket and its folder are made for the owner only, whatever the umask") {
  const TempDir dir;
  const Path socket = dir / "new/folders/pulld.sock";
  Command command = pulld_on(dir, socket, dir / "runtime.sock");
  command.argv.insert(command.argv.begin(), {"sh", "-c", R"(umask 0 && exec "$@")", "sh"});
  command.log = dir / "log";
  Process pulld{command};
  wait_for("the socket", [&] { return static_cast<bool>(connect_unix(socket)); });

  CHECK(fs::status(socket).permissions() == fs::perms{0600});
  CHECK(fs::status(socket.parent_path()).permissions() == fs::perms{0755});
  CHECK(pulld.stop() == 0);
  CHECK_FALSE(fs::exists(socket));
}

TEST_CASE("another user is refused even if the socket's mode lets them connect") {
  if (!have({"root"}, "the check of peer credentials")) return left_out();
  Rig rig;
  fs::permissions(rig.pulld.dir().path(), fs::perms{0755});
  fs::permissions(rig.pulld.socket(), fs::perms{0666});

  const auto as_nobody = [&] {
    // Unlike libc's wrapper, the system call changes only this thread.
    checked(::syscall(SYS_setresuid, -1, 65534, -1), "changing user");
    return connect_unix(rig.pulld.socket());
  };
  const Descriptor connection = std::async(std::launch::async, as_nobody).get();

  REQUIRE(connection);
  CHECK_FALSE(admitted(connection));
  CHECK(admitted(connect_unix(rig.pulld.socket())));
  CHECK(rig.pulld.metric("pulld_connections_refused_total") == 1);
  rig.pulld.wait_for_log("65534");
}

TEST_CASE("a second instance is refused, and the first serves on") {
  Rig rig;
  const TempDir dir;
  check_refuses_to_start(pulld_on(dir, rig.pulld.socket(), rig.runtime.socket()), "another pulld");
  CHECK(CriClient{rig.pulld.socket()}.call(image_method("ImageFsInfo")).ok());
}

TEST_CASE("a live socket is never taken over") {
  const TempDir dir;
  const FakeRuntime other{dir / "other.sock"};
  check_refuses_to_start(pulld_on(dir, other.socket(), dir / "runtime.sock"), "it is in use");
  CHECK(CriClient{other.socket()}.call(image_method("ImageFsInfo")).ok());
}

TEST_CASE("what is not a socket is never removed") {
  const TempDir dir;
  write_file(dir / "file", "precious");
  write_file(dir / "folder/file", "precious");
  fs::create_symlink(dir / "file", dir / "link");
  for (const char* name : {"file", "folder", "link"}) {
    check_refuses_to_start(pulld_on(dir, dir / name, dir / "runtime.sock"), "is not a socket");
  }
  CHECK(read_file(dir / "link") == "precious");
  CHECK(read_file(dir / "folder/file") == "precious");
}

TEST_CASE("a path that cannot hold a socket is named") {
  const TempDir dir;
  const Path too_long = dir / std::string(120, 'x');
  check_refuses_to_start(pulld_on(dir, too_long, dir / "runtime.sock"), "107");

  write_file(dir / "file", "");
  const Path under_a_file = dir / "file/pulld.sock";
  check_refuses_to_start(pulld_on(dir, under_a_file, dir / "runtime.sock"), under_a_file);
}

TEST_CASE("pulld refuses to be its own upstream, by any name") {
  const TempDir dir;
  fs::create_directory(dir / "run");
  fs::create_directory_symlink("run", dir / "alias");
  fs::create_symlink("alias/pulld.sock", dir / "dangling.sock");
  for (const char* upstream :
       {"run/pulld.sock", "alias/pulld.sock", "dangling.sock", "run/../alias/./pulld.sock"}) {
    CAPTURE(upstream);
    Command command = pulld_on(dir, dir / "run/pulld.sock", dir / upstream);
    check_refuses_to_start(command, "containerRuntimeEndpoint");
    command.argv.emplace_back("--check-config");
    check_refuses_to_start(command, "containerRuntimeEndpoint");
  }
  CHECK(fs::is_empty(dir / "run"));
}

void raise_descriptor_limit() {
  rlimit files{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &files) == 0);
  files.rlim_cur = files.rlim_max;
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &files) == 0);
}

TEST_CASE("connections that never make a call cannot lock a client out") {
  const std::string said = GENERATE("", "PRI", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
  CAPTURE(said);
  raise_descriptor_limit();
  Rig rig;
  const Call pull = rig.enqueue({.image = "app"});

  std::vector<Descriptor> silent;
  while (silent.size() < limits::connections) {
    const Descriptor& connection = silent.emplace_back(connect_unix(rig.pulld.socket()));
    REQUIRE((admitted(connection) && send_all(connection, said)));
  }

  CHECK(run(rig.pulld.ctl({"status"})).status == 0);
  receive_all(silent.front());
  CHECK_FALSE(send_all(silent.front(), "x"));
  CHECK(rig.pulld.metric("pulld_connections_refused_total") >= 2);
  // The oldest connection of all is in use, so it stays.
  rig.runtime.let_pulls_succeed();
  CHECK(pull.wait().ok());
}

TEST_CASE("past the limit a connection is refused, until another closes") {
  raise_descriptor_limit();
  Rig rig;
  REQUIRE(rig.pulld.client().call(image_method("ImageFsInfo")).ok());

  std::vector<Descriptor> held;
  while (held.size() + 1 < limits::connections) {
    const Descriptor& connection = held.emplace_back(connect_unix(rig.pulld.socket()));
    REQUIRE(send_all(connection, raw_call(image_method("ListImages"))));
  }
  rig.runtime.await_call(image_method("ListImages"), held.size());

  CHECK_FALSE(admitted(connect_unix(rig.pulld.socket())));
  rig.pulld.wait_for_log("too many are open");
  CHECK(rig.pulld.client().call(image_method("ImageFsInfo")).ok());
  held.pop_back();
  CHECK(eventually([&] { return admitted(connect_unix(rig.pulld.socket())); }));
}

// pulld has just lost the means to accept a connection, and `relieve` gives them back.
void check_waits_without_spinning(Rig& rig, const std::function<void()>& relieve) {
  const Descriptor waiting = connect_unix(rig.pulld.socket());
  rig.pulld.wait_for_log("cannot accept connections");
  // A loop that spins never sleeps; one that backs off does so at every turn.
  const pid_t pid = rig.pulld.process().pid();
  const long before = own_wakeups(pid);
  CHECK(eventually([&] { return own_wakeups(pid) > before + 10; }));
  CHECK(rig.pulld.client().call(image_method("ImageFsInfo")).ok());

  relieve();
  CHECK(admitted(waiting));
}

// For a process whose accept4 fails for as long as that file exists.
Environment failing_accept(const Path& fault) {
  const char* asan = std::getenv("ASAN_OPTIONS");
  return {
      {"LD_PRELOAD", built_program("failing_accept.so")},
      {"PULLD_ACCEPT_FAILS_IF", fault},
      // ASan objects to any library that is loaded before its own.
      {"ASAN_OPTIONS", fmt::format("{}:verify_asan_link_order=0", asan == nullptr ? "" : asan)}};
}

TEST_CASE("while accept fails, pulld lets connections wait and does not spin") {
  const TempDir dir;
  const Path fault = dir / "fault";
  Rig rig{"", failing_accept(fault)};
  REQUIRE(rig.pulld.client().call(image_method("ImageFsInfo")).ok());
  write_file(fault, "");
  check_waits_without_spinning(rig, [&] { fs::remove(fault); });
}

// UBSan needs a pipe to check an object's type, and aborts a process that cannot open one. So only
// the plain build meets the real shortage, and the test above takes the sanitizers down its path.
#ifndef __SANITIZE_ADDRESS__
TEST_CASE("out of descriptors, pulld serves the connections that it has") {
  Rig rig;
  REQUIRE(rig.pulld.client().call(image_method("ImageFsInfo")).ok());
  const pid_t pid = rig.pulld.process().pid();
  rlimit normal{};
  REQUIRE(::prlimit(pid, RLIMIT_NOFILE, nullptr, &normal) == 0);
  const rlimit none{.rlim_cur = 3, .rlim_max = normal.rlim_max};
  REQUIRE(::prlimit(pid, RLIMIT_NOFILE, &none, nullptr) == 0);
  check_waits_without_spinning(
      rig, [&] { REQUIRE(::prlimit(pid, RLIMIT_NOFILE, &normal, nullptr) == 0); });
}
#endif

TEST_CASE("garbage on the socket or in a request harms nobody else") {
  Rig rig{unlimited};
  const Call pull = rig.enqueue({.image = "app"});
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  const Reply verdict = failure(Code::internal, "error unmarshalling request");
  rig.runtime.always(image_method("PullImage"), verdict);

  const Descriptor connection = connect_unix(rig.pulld.socket());
  send_all(connection, "GET / HTTP/1.1\r\nHost: not-grpc\r\n\r\n");
  receive_all(connection);
  CHECK(rig.pulld.client().call(image_method("PullImage"), "\xff\xff\xff") == verdict);

  download->succeed();
  CHECK(pull.wait().ok());
}

void check_only_ordinary_pulls_are_locked_out(Rig& rig, const PullRequest& ordinary) {
  const Reply refusal = rig.pulld.client().pull(ordinary).wait();
  CHECK(refusal.code == Code::resource_exhausted);
  CHECK_THAT(refusal.error, contains("pulld"));

  PullRequest critical = ordinary;
  critical.image = "cni";
  critical.pod_namespace = "kube-system";
  const Call call = rig.pulld.client().pull(critical);
  rig.runtime.await_pull("cni")->succeed();
  CHECK(call.wait().ok());
  CHECK(rig.pulld.client().image_status("app").ok());
}

TEST_CASE("the limit on waiting callers locks out neither critical pulls nor other calls") {
  Rig rig{unlimited + "logging: {level: warning}"};
  std::vector<Call> calls;
  calls.reserve(limits::waiting_callers);
  while (calls.size() < limits::waiting_callers) calls.push_back(rig.pull("popular"));
  rig.await_callers(limits::waiting_callers);

  check_only_ordinary_pulls_are_locked_out(rig, {.image = "one-too-many"});

  rig.runtime.let_pulls_succeed();
  CHECK(std::ranges::all_of(calls, [](const Call& call) { return call.wait().ok(); }));
  CHECK(rig.pull("one-too-many").wait().ok());
}

TEST_CASE("nor does the limit on the size of their requests") {
  Rig rig{unlimited};
  constexpr std::size_t size = 8 * mebibyte;
  const PullRequest large{.image = "popular", .labels = {{"pad", std::string(size - 1000, 'x')}}};
  for (std::size_t held = 0; held < limits::waiting_request_bytes; held += size) rig.enqueue(large);

  check_only_ordinary_pulls_are_locked_out(rig, large);
}

TEST_CASE("the room for critical pulls has an end too") {
  const bool by_size = GENERATE(false, true);
  CAPTURE(by_size);
  Rig rig{unlimited + "logging: {level: warning}"};
  constexpr std::size_t size = 8 * mebibyte;
  const std::size_t room =
      by_size ? (limits::waiting_request_bytes + limits::critical_reserve_bytes) / size
              : limits::waiting_callers + limits::critical_reserve;
  const PullRequest critical{.image = "cni",
                             .pod_namespace = "kube-system",
                             .labels = {{"pad", std::string(by_size ? size - 1000 : 0, 'x')}}};
  for (std::size_t i = 0; i < room; ++i) rig.pulld.client().pull(critical);
  rig.await_callers(room);

  CHECK(rig.pulld.client().pull(critical).wait().code == Code::resource_exhausted);
  CHECK(rig.pulld.client().image_status("app").ok());
}

TEST_CASE("a call whose headers are over the limit is refused, and the next one is served") {
  Rig rig;
  const auto call_with = [&](std::size_t bytes) {
    // gRPC also closes the connection of a call that it refuses so.
    return CriClient{rig.pulld.socket()}.call(image_method("ListImages"), {},
                                              {.metadata = {{"padding", std::string(bytes, 'x')}}});
  };
  CHECK(call_with(limits::metadata_bytes).code == Code::resource_exhausted);
  CHECK(call_with(limits::metadata_bytes - 2 * kibibyte).ok());
}

}  // namespace
}  // namespace pulld::test

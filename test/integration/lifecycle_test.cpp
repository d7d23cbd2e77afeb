// Start, reload, stop and crash, with the test standing in for systemd.

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <thread>

#include "integration/raw_call.hpp"
#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/net.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

const std::string broken = "registryBurst: lots\n";

// What a unit gives its service: a socket for notifications and a state directory.
class Unit {
 public:
  Unit() : socket_{checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket")} {
    sockaddr_un address{.sun_family = AF_UNIX};
    (dir_ / "notify").string().copy(address.sun_path, sizeof address.sun_path - 1);
    checked(::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
    fs::create_directory(state());
  }

  Path state() const { return dir_ / "state"; }

  Environment environment(Environment more = {}) const {
    more.insert({{"NOTIFY_SOCKET", dir_ / "notify"},
                 {"STATE_DIRECTORY", state()},
                 {"SYSTEMD_EXEC_PID", std::nullopt}});
    return more;
  }

  // Skips messages up to the next that holds the text, and gives that one.
  std::string await(const std::string& text) const {
    std::string message;
    wait_for("a notification with " + text, [&] {
      std::array<char, 4096> buffer{};
      const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      message.assign(buffer.data(), std::max<ssize_t>(size, 0));
      return contains(text).match(message);
    });
    return message;
  }

 private:
  TempDir dir_;
  Descriptor socket_;
};

std::string settings_in_force(const Rig& rig) {
  const Output output = run(rig.pulld.ctl({"config"}));
  REQUIRE(output.status == 0);
  return output.out;
}

TEST_CASE("systemd hears that pulld is ready, what it is doing, and that it stops") {
  const Unit unit;
  Rig rig{serial, unit.environment()};
  CHECK_THAT(unit.await("READY=1"), contains("\nSTATUS=Serving one pull at a time"));
  unit.await("using the runtime at " + rig.runtime.socket().string());
  rig.runtime.stop();
  unit.await("waiting for the runtime");
  rig.pulld.process().signal(SIGTERM);
  unit.await("STOPPING=1");
  CHECK(rig.pulld.process().wait() == 0);
}

TEST_CASE("an idle pulld does not poll") {
  Rig rig;
  rig.runtime.let_pulls_succeed();
  REQUIRE(rig.pull("app").wait().ok());
  CHECK(eventually([&] {
    const long before = own_wakeups(rig.pulld.process().pid());
    std::this_thread::sleep_for(6s);
    return own_wakeups(rig.pulld.process().pid()) == before;
  }));
}

TEST_CASE("a reload applies a new limit and disturbs no pull") {
  Rig rig{serial + "slowPullThreshold: 1h"};
  const Call first = rig.enqueue({.image = "first"});
  const Call second = rig.enqueue({.image = "second"});
  rig.runtime.await_pull("first");

  rig.reload("maxParallelImagePulls: 2\nlogging: {format: json}");
  rig.runtime.await_pull("second");
  rig.reload(serial);

  CHECK(rig.runtime.open_pulls().size() == 2);
  rig.runtime.let_pulls_succeed();
  CHECK((first.wait().ok() && second.wait().ok()));
  CHECK(rig.runtime.pulls().size() == 2);
  rig.pulld.wait_for_log(R"("reloaded")");
}

TEST_CASE("a burst of SIGHUPs is merged into a few reloads, and the last one is not lost") {
  std::string slow_to_read = "pinnedImages:\n";
  for (int i = 0; i < 5'000; ++i) slow_to_read += "  - registry.test/" + std::to_string(i) + "/*\n";
  Rig rig{slow_to_read};
  constexpr int signals = 300;
  for (int i = 0; i < signals; ++i) {
    rig.pulld.process().signal(SIGHUP);
    // The kernel itself merges a signal with one that is still pending.
    wait_for("the signal's delivery", [&] {
      const Path status = "/proc/" + std::to_string(rig.pulld.process().pid()) + "/status";
      return contains("ShdPnd:\t0000000000000000").match(read_file(status));
    });
  }
  rig.pulld.write_config("maxSlowPulls: 7");
  rig.pulld.process().signal(SIGHUP);

  CHECK(eventually([&] { return contains("maxSlowPulls: 7").match(settings_in_force(rig)); }));
  REQUIRE(rig.pulld.stop() == 0);
  const std::string log = rig.pulld.log();
  int reloads = 0;
  for (auto at = log.find("reloaded"); at != std::string::npos; at = log.find("reloaded", at + 1)) {
    ++reloads;
  }
  CHECK(reloads < signals / 2);
}

TEST_CASE("a broken file changes nothing, and shows in the log, a metric and the status line") {
  const Unit unit;
  Rig rig{"maxSlowPulls: 7", unit.environment()};
  const std::string before = settings_in_force(rig);
  REQUIRE_THAT(before, contains("maxSlowPulls: 7"));

  rig.reload("maxSlowPulls: 8\n" + broken);
  CHECK(settings_in_force(rig) == before);
  CHECK(rig.pulld.metric("pulld_config_last_reload_successful") == 0);
  rig.pulld.wait_for_log("config.yaml:7: registryBurst");
  CHECK_THAT(unit.await("reload failed"), contains("registryBurst"));

  rig.reload("maxSlowPulls: 8");
  CHECK_THAT(settings_in_force(rig), contains("maxSlowPulls: 8"));
  CHECK(rig.pulld.metric("pulld_config_last_reload_successful") == 1);
  CHECK_THAT(unit.await("STATUS="), !contains("reload failed"));
}

TEST_CASE("a key that needs a restart says so, and keeps its value while the others change") {
  const Unit unit;
  Rig rig{serial, unit.environment()};
  rig.reload("progressSource: None\nmaxSlowPulls: 8");

  rig.pulld.wait_for_log("needs a restart");
  unit.await("restart needed for progressSource");
  CHECK_THAT(settings_in_force(rig),
             contains("progressSource: Auto") && contains("maxSlowPulls: 8"));
}

TEST_CASE("under the unit, a start with a broken file serves with the last good configuration") {
  const Unit unit;
  Rig rig{"maxSlowPulls: 6", unit.environment()};
  rig.reload("maxSlowPulls: 7");
  rig.reload(broken);

  // Twice: standing in must not spoil the copy.
  for (int round = 0; round < 2; ++round) {
    REQUIRE(rig.pulld.stop() == 0);
    unit.await("STOPPING=1");
    if (round == 1) fs::remove(rig.pulld.config_file());
    rig.pulld.start();
    CHECK_THAT(unit.await("using the last good configuration"), contains("config.yaml"));
    CHECK_THAT(settings_in_force(rig), contains("maxSlowPulls: 7"));
    CHECK(rig.pulld.metric("pulld_config_using_last_good") == 1);
  }
  rig.pulld.wait_for_log("serving with the last good one");

  rig.reload(broken);
  CHECK(rig.pulld.metric("pulld_config_using_last_good") == 1);
  rig.reload("maxSlowPulls: 8");
  CHECK(rig.pulld.metric("pulld_config_using_last_good") == 0);
  CHECK(eventually([&] {
    return contains("maxSlowPulls: 8").match(read_file(unit.state() / "last-good-config.yaml"));
  }));
}

TEST_CASE("started by hand, or without a good configuration, a broken file is fatal") {
  const Unit unit;
  Rig rig{serial, unit.environment()};
  REQUIRE(rig.pulld.stop() == 0);
  const Path last_good = unit.state() / "last-good-config.yaml";
  REQUIRE(fs::exists(last_good));
  rig.pulld.write_config(broken);

  Environment env = unit.environment();
  const auto check_fatal = [&] {
    const Output output =
        run({.argv = {built_program("pulld"), "--config", rig.pulld.config_file()}, .env = env});
    CHECK(output.status == 1);
    CHECK_THAT(output.err, contains("config.yaml:6: registryBurst"));
  };
  SECTION("by hand") {
    env = {{"STATE_DIRECTORY", std::nullopt}};
    check_fatal();
  }
  SECTION("by hand, from a shell inside some service") {
    env["SYSTEMD_EXEC_PID"] = "1";
    check_fatal();
  }
  SECTION("no good configuration yet") {
    fs::remove(last_good);
    check_fatal();
  }
  SECTION("a damaged copy") {
    write_file(last_good, "{");
    check_fatal();
  }
}

TEST_CASE("a state directory that cannot be written is only a warning") {
  const Unit unit;
  fs::remove(unit.state());
  Rig rig{serial, unit.environment()};
  rig.pulld.wait_for_log("cannot save the last good configuration");
  CHECK(rig.pulld.client().image_status("app").ok());
}

TEST_CASE("a metrics port that is taken is not fatal, and is served once it is free") {
  Rig rig;
  REQUIRE(rig.pulld.stop() == 0);
  const TempDir dir;
  const std::string port = std::to_string(rig.pulld.metrics_port());
  write_file(dir / "config.yaml",
             "apiVersion: pulld.config/v1\nkind: PulldConfiguration\nlistenEndpoint: unix://" +
                 (dir / "pulld.sock").string() + "\ncontainerRuntimeEndpoint: unix://" +
                 (dir / "absent.sock").string() + "\nmetricsBindAddress: 127.0.0.1:" + port);
  Process holder{
      {.argv = {built_program("pulld"), "--config", dir / "config.yaml"}, .log = dir / "log"}};
  REQUIRE(rig.pulld.metric("pulld_runtime_reachable") == 0);

  rig.pulld.start();
  CHECK(rig.pulld.client().image_status("app").ok());
  rig.pulld.wait_for_log("Address already in use");

  REQUIRE(holder.stop() == 0);
  CHECK(rig.pulld.metric("pulld_runtime_reachable") == 1);
}

TEST_CASE("SIGTERM and SIGINT answer every caller and end pulld, although the runtime hangs") {
  Rig rig{serial + "slowPullThreshold: 1h"};
  const Call running = rig.enqueue({.image = "running"});
  const Call queued = rig.enqueue({.image = "queued"});
  const RuntimeCallPtr download = rig.runtime.await_pull("running");
  const std::string method = image_method(GENERATE("ListImages", "StreamImages"));
  rig.runtime.hold(method);
  const Call hanging = rig.pulld.client().start(method);
  rig.runtime.await_call(method);
  const Descriptor mute_client = connect_unix(rig.pulld.socket());
  const Descriptor mute_scraper = connect_tcp(rig.pulld.metrics_port());

  CHECK(rig.pulld.stop(GENERATE(SIGTERM, SIGINT)) == 0);

  for (const Reply& reply : {running.wait(), queued.wait()}) {
    CHECK(reply.code == Code::unavailable);
    CHECK_THAT(reply.error, contains("pulld"));
  }
  CHECK(hanging.wait().code == Code::unavailable);
  CHECK(eventually([&] { return !download->open(); }));
  CHECK_THAT(rig.pulld.log(), !contains("stopped without waiting"));
}

TEST_CASE("a relayed call may still end while pulld stops") {
  Rig rig;
  const std::string method = image_method("ListImages");
  rig.runtime.hold(method);
  const Call call = rig.pulld.client().start(method);
  const RuntimeCallPtr upstream = rig.runtime.await_call(method);
  const Call queued = rig.enqueue({.image = "app"});

  rig.pulld.process().signal(SIGTERM);
  CHECK(queued.wait().code == Code::unavailable);
  upstream->answer(success("images"));
  CHECK(call.wait() == success("images"));
  CHECK(rig.pulld.process().wait() == 0);
}

TEST_CASE("a client that froze in the middle of a reply does not keep pulld from stopping") {
  Rig rig;
  rig.runtime.always(image_method("ListImages"), success(std::string(8 * mebibyte, 'x')));
  const Descriptor frozen = connect_unix(rig.pulld.socket());
  REQUIRE(send_all(frozen, raw_call(image_method("ListImages"))));
  wait_for("the reply to begin", [&] {
    int unread = 0;
    checked(::ioctl(frozen.get(), FIONREAD, &unread), "ioctl");
    return unread > 10'000;
  });
  const Call pull = rig.enqueue({.image = "app"});

  CHECK(rig.pulld.stop() == 0);
  CHECK_THAT(pull.wait().error, contains("pulld"));
}

TEST_CASE("after kill -9 pulld starts over its stale socket") {
  Rig rig;
  const Call lost = rig.enqueue({.image = "app"});
  rig.pulld.stop(SIGKILL);
  CHECK(lost.wait().code == Code::unavailable);
  REQUIRE(fs::exists(rig.pulld.socket()));

  rig.pulld.start();
  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("app").wait().ok());
}

TEST_CASE("SIGPIPE does not end pulld") {
  Rig rig;
  rig.pulld.process().signal(SIGPIPE);
  CHECK(rig.pulld.client().image_status("app").ok());
}

}  // namespace
}  // namespace pulld::test

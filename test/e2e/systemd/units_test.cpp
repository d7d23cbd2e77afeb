#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "support/catch.hpp"
#include "support/cri_client.hpp"
#include "support/fake_runtime.hpp"
#include "support/machine/machine.hpp"
#include "support/needs.hpp"
#include "support/node/crio.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

const std::string service = "pulld.service";
const Path config_file = "/etc/pulld/config.yaml";
const Path pulld_socket = "/run/pulld/pulld.sock";
constexpr int metrics_port = 10270;

std::string config_with(const std::string& lines) {
  return "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n" + lines + "\n";
}

Path prepared(const Path& socket) {
  fs::create_directories(socket.parent_path());
  return socket;
}

bool status_shows(const Machine& machine, const std::string& text) {
  return eventually([&] { return contains(text).match(machine.property(service, "StatusText")); });
}

bool journal_shows(const Machine& machine, const std::string& priority, const std::string& text) {
  return eventually([&] {
    return contains(text).match(machine.journal({"SYSLOG_IDENTIFIER=pulld", priority}));
  });
}

std::string metrics(const Machine& machine) {
  return machine.get(metrics_port, "/metrics").body;
}

void await_new_process(const Machine& machine, const std::string& old_pid) {
  wait_for("a new pulld", [&] {
    const std::string pid = machine.property(service, "MainPID");
    return pid != "0" && pid != old_pid && machine.property(service, "SubState") == "running";
  });
}

// Connects over and over for as long as it lives.
class Knocker {
 public:
  explicit Knocker(const Path& socket)
      : thread_{std::async(std::launch::async, [this, socket] {
          while (!done_) {
            ++(connect_unix(socket) ? accepted : refused);
            std::this_thread::sleep_for(std::chrono::milliseconds{10});
          }
        })} {}
  ~Knocker() { done_ = true; }

  std::atomic<int> accepted = 0;
  std::atomic<int> refused = 0;

 private:
  std::atomic<bool> done_ = false;
  std::future<void> thread_;
};

TEST_CASE("each service's exposure is at most 2.0") {
  if (!have({"systemd-analyze"}, "the unit's exposure")) return left_out();
  const char* unit = GENERATE("pulld.service", "pulld-watch.service");
  const Output output = run({.argv = {"systemd-analyze", "security", "--offline=true",
                                      "--threshold=20", source_dir() / "systemd" / unit}});
  INFO(output.out << output.err);
  CHECK(output.status == 0);
}

TEST_CASE("pulld is up before the kubelet, confined, without waiting for a runtime") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.write("/etc/systemd/system/kubelet.service", R"([Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/systemctl is-active pulld.service
[Install]
WantedBy=multi-user.target
)");
  machine.enable("kubelet.service");
  machine.boot();
  INFO(machine.journal());

  CHECK(machine.property("kubelet.service", "ActiveState") == "active");
  CHECK(status_shows(machine, "waiting for the runtime"));
  CHECK(machine.get(metrics_port, "/healthz").status == 200);
  CHECK(fs::status(machine.host_path(pulld_socket)).permissions() == fs::perms{0600});

  const std::string pid = machine.property(service, "MainPID");
  const std::string status = machine.run({"cat", "/proc/" + pid + "/status"}).out;
  CHECK_THAT(status, contains("CapEff:\t0000000000000000"));
  CHECK_THAT(status, contains("Seccomp:\t2"));
  CHECK(machine.property(service, "LimitCORE") == "0");
  // From the unit and not from /proc: inside a container the kernel may refuse a lower score.
  CHECK(machine.property(service, "OOMScoreAdjust") == "-999");
  const auto as_pulld_sees_it = [&](std::vector<std::string> argv) {
    argv.insert(argv.begin(), {"nsenter", "--target", pid, "--mount"});
    return machine.run(argv);
  };
  CHECK_THAT(as_pulld_sees_it({"touch", config_file}).err, contains("Read-only"));
  CHECK((as_pulld_sees_it({"cat", "/proc/pressure/io"}).status == 0) ==
        !read_file("/proc/pressure/io").empty());
  machine.write("/var/lib/containerd/snapshots/file", "");
  CHECK(as_pulld_sees_it({"stat", "--file-system", "/var/lib/containerd/snapshots"}).status == 0);
}

TEST_CASE("the confined service finds a runtime that appears later, and again when it is remade") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  CriClient client{machine.host_path(pulld_socket)};
  for (const Path socket : {"/run/containerd/containerd.sock", "/run/containerd/containerd.sock",
                            "/run/k3s/containerd/containerd.sock", "/run/crio/crio.sock"}) {
    CAPTURE(socket);
    {
      FakeRuntime runtime{prepared(machine.host_path(socket))};
      runtime.let_pulls_succeed();
      CHECK(status_shows(machine, "using the runtime at " + socket.string()));
      CHECK(client.pull({.image = "app"}).wait() == pulled("app"));
    }
    fs::remove_all(machine.host_path(socket.parent_path()));
    CHECK(status_shows(machine, "waiting for the runtime"));
  }
  CHECK(machine.property(service, "NRestarts") == "0");
}

Crio crio_on(const Machine& machine, Registry& registry) {
  return Crio{registry,
              {.socket = machine.host_path("/run/crio/crio.sock"),
               .temporary_dir = machine.host_path("/var/tmp"),
               .temporary_dir_name = "/var/tmp"}};
}

TEST_CASE("the confined service sees CRI-O's progress, and replaces a dead connection") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  Registry registry;
  const Crio crio = crio_on(machine, registry);
  CriClient client{machine.host_path(pulld_socket)};
  const std::string image = registry.add(sized_image("app", 6 * megabyte, Fault::stall_once));

  const Reply reply = client.pull({.image = image}).wait();
  INFO(machine.journal({"SYSLOG_IDENTIFIER=pulld"}));
  CHECK(reply.error.empty());
  CHECK_THAT(metrics(machine), contains("\npulld_pauses_total{reason=\"reconnect\"} 1"));
  CHECK_THAT(metrics(machine), contains("\npulld_runtime_shows_progress 1"));
}

TEST_CASE("no connection is refused across a stop, restarts and crashes") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  const FakeRuntime runtime{prepared(machine.host_path("/run/containerd/containerd.sock"))};
  // A kubelet that starts makes this call on a new connection, and exits if it fails.
  const auto kubelet_starts = [&] {
    return CriClient{machine.host_path(pulld_socket)}
        .call(image_method("ImageFsInfo"), {}, {.wait_for_ready = false})
        .ok();
  };

  machine.systemctl({"stop", service});
  CHECK(machine.property(service, "Result") == "success");
  REQUIRE(machine.property(service, "ActiveState") == "inactive");
  CHECK(kubelet_starts());

  const Knocker knocker{machine.host_path(pulld_socket)};
  // More than systemd's default start limit of five.
  for (int round = 0; round < 7; ++round) {
    machine.systemctl({"restart", service});
    CHECK(kubelet_starts());
  }
  for (int round = 0; round < 3; ++round) {
    const std::string pid = machine.property(service, "MainPID");
    machine.systemctl({"kill", "--signal=KILL", service});
    wait_for("pulld's end", [&] { return machine.property(service, "MainPID") != pid; });
    CHECK(kubelet_starts());
    await_new_process(machine, pid);
  }
  CHECK(knocker.accepted > 0);
  CHECK(knocker.refused == 0);
}

// The unit's processes, with those of earlier runs.
std::size_t processes(const Machine& machine) {
  const std::string list =
      machine.run({"cat", "/sys/fs/cgroup/system.slice/pulld.service/cgroup.procs"}).out;
  return std::ranges::count(list, '\n');
}

// As a package manager does it, by a rename.
void replace_program(const Machine& machine, const std::string& content) {
  machine.write("/etc/pulld/bin/new", content);
  fs::permissions(machine.host_path("/etc/pulld/bin/new"), fs::perms{0755});
  fs::rename(machine.host_path("/etc/pulld/bin/new"), machine.host_path("/etc/pulld/bin/pulld"));
}

// The machine's /usr is read-only.
void move_program(const Machine& machine) {
  replace_program(machine, read_file(built_program("pulld")));
  machine.write("/etc/systemd/system/pulld.service.d/program.conf",
                "[Service]\nExecStart=\nExecStart=/etc/pulld/bin/pulld --registry-burst=77\n");
  machine.systemctl({"daemon-reload"});
}

TEST_CASE("systemctl restart fails no call, and puts the new unit and the new program in force") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  Registry registry;
  const Crio crio = crio_on(machine, registry);
  CriClient client{machine.host_path(pulld_socket)};
  const std::string image = registry.add(sized_image("app", 40 * megabyte));
  registry.limit_rate("app", 200'000);
  const Call call = client.pull({.image = image});
  wait_for("the download", [&] { return registry.traffic("app").downloading == 2; });

  move_program(machine);
  machine.systemctl({"restart", service});
  machine.systemctl({"restart", service});
  const std::string pid = machine.property(service, "MainPID");
  CHECK_THAT(machine.run({"cat", "/proc/" + pid + "/cmdline"}).out, contains("burst=77"));
  CHECK(eventually([&] { return contains("\npulld_waiting_callers 1").match(metrics(machine)); }));
  CHECK(processes(machine) == 4);

  registry.limit_rate("app", 0);
  const Reply reply = call.wait();
  INFO(machine.journal());
  CHECK(reply.error.empty());
  // CRI-O cannot resume, so a second attempt would have asked for each layer again.
  CHECK(registry.traffic("app").layer_requests == 2);
  CHECK_THAT(metrics(machine), contains("\npulld_runtime_shows_progress 1"));
  CHECK(eventually([&] { return processes(machine) == 2; }));
  CHECK(machine.property(service, "MainPID") == pid);
  CHECK(machine.property(service, "NRestarts") == "0");
}

TEST_CASE("the old process serves while the new one does not start, and a stop ends them all") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  FakeRuntime runtime{prepared(machine.host_path("/run/containerd/containerd.sock"))};
  CriClient client{machine.host_path(pulld_socket)};
  const Call waiting = client.pull({.image = "app"});
  const RuntimeCallPtr attempt = runtime.await_pull("app");

  move_program(machine);
  replace_program(machine, "#!/bin/sh\nexit 1\n");
  CHECK(machine.run({"systemctl", "restart", service}).status != 0);
  CHECK(eventually([&] { return machine.property(service, "NRestarts") != "0"; }));
  CHECK(CriClient{machine.host_path(pulld_socket)}.image_status("app").ok());
  CHECK(attempt->open());

  if (GENERATE(false, true)) {
    replace_program(machine, read_file(built_program("pulld")));
    await_new_process(machine, "0");
    CHECK(eventually([&] { return contains("_waiting_callers 1").match(metrics(machine)); }));
    CHECK(attempt->open());
  }
  machine.systemctl({"stop", "pulld.socket", service});
  CHECK_THAT(waiting.wait().error, contains("shutting down"));
  CHECK(eventually([&] { return processes(machine) == 0; }));
}

TEST_CASE("a call from before a restart outlasts a crash of the new process") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  FakeRuntime runtime{prepared(machine.host_path("/run/containerd/containerd.sock"))};
  CriClient client{machine.host_path(pulld_socket)};
  const Call waiting = client.pull({.image = "app"});
  runtime.await_pull("app");

  machine.systemctl({"restart", service});
  machine.systemctl({"kill", "--kill-who=main", "--signal=KILL", service});
  runtime.await_pull("app", 2)->succeed();
  CHECK(waiting.wait() == pulled("app"));
  CHECK(eventually([&] { return processes(machine) == 2; }));
}

TEST_CASE("an old process that hangs is killed, and the new one serves") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  const FakeRuntime runtime{prepared(machine.host_path("/run/containerd/containerd.sock"))};
  move_program(machine);
  replace_program(machine, "#!/bin/sh\nexit 1\n");
  const std::string pid = machine.property(service, "MainPID");
  const std::string child = machine.run({"cat", "/proc/" + pid + "/task/" + pid + "/children"}).out;
  CHECK(machine.run({"systemctl", "restart", service}).status != 0);
  REQUIRE(machine.run({"sh", "-c", "kill -STOP " + child}).status == 0);

  replace_program(machine, read_file(built_program("pulld")));
  CHECK(CriClient{machine.host_path(pulld_socket)}.image_status("app").ok());
  CHECK(journal_shows(machine, "PRIORITY=4", "killing the old process"));
  CHECK(eventually([&] { return processes(machine) == 2; }));
}

TEST_CASE("the watchdog is fed, and replaces a pulld that hangs") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.write("/etc/systemd/system/pulld.service.d/impatient.conf",
                "[Service]\nWatchdogSec=6s\n");
  machine.boot();
  const std::string pid = machine.property(service, "MainPID");
  for (int round = 0; round < 2; ++round) {
    const std::string fed = machine.property(service, "WatchdogTimestampMonotonic");
    CHECK(
        eventually([&] { return machine.property(service, "WatchdogTimestampMonotonic") != fed; }));
  }
  REQUIRE(machine.property(service, "MainPID") == pid);

  machine.systemctl({"kill", "--signal=STOP", service});
  await_new_process(machine, pid);
  CHECK_THAT(machine.journal(), contains("Watchdog timeout"));
  // systemd would say "dumped" if the abort had left a core.
  CHECK_THAT(machine.journal(), contains("code=killed, status=6/ABRT"));
}

TEST_CASE("a broken file fails systemctl reload, and does not take the node down at boot") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.boot();
  const std::string pid = machine.property(service, "MainPID");

  // --check-config fails on the refused pre-pull, but pulld takes the file.
  machine.write(config_file, config_with("maxParallelImagePulls: 7\nprePullImages: [miner]\n"
                                         "imagePolicy: [{name: no-miners, deny: [miner]}]"));
  machine.systemctl({"reload", service});
  CHECK(status_shows(machine, "up to 7 pulls"));

  machine.write(config_file, config_with("maxParallelImagePulls: many"));
  CHECK(machine.run({"systemctl", "reload", service}).status != 0);
  CHECK(status_shows(machine, "reload failed: /etc/pulld/config.yaml:3: maxParallelImagePulls"));
  CHECK(journal_shows(machine, "PRIORITY=3", "config.yaml:3: maxParallelImagePulls"));
  CHECK_THAT(metrics(machine), contains("\npulld_config_last_reload_successful 0"));
  CHECK(machine.property(service, "MainPID") == pid);

  machine.power_off();
  machine.boot();
  CHECK(status_shows(machine, "up to 7 pulls"));
  CHECK(status_shows(machine, "using the last good configuration"));
  CHECK(journal_shows(machine, "PRIORITY=4", "last good"));
  CHECK_THAT(metrics(machine), contains("\npulld_config_using_last_good 1"));

  machine.write(config_file, config_with("maxParallelImagePulls: 8"));
  machine.systemctl({"reload", service});
  CHECK(status_shows(machine, "up to 8 pulls"));
  CHECK_THAT(machine.property(service, "StatusText"), !contains("last good"));
  CHECK_THAT(metrics(machine), contains("\npulld_config_using_last_good 0"));
}

TEST_CASE("with no good configuration yet, systemd keeps trying until the file is mended") {
  if (!Machine::can_run()) return left_out();
  Machine machine;
  machine.write(config_file, config_with("registryBurst: -1"));
  machine.boot();
  CHECK(journal_shows(machine, "PRIORITY=3", "config.yaml:3: registryBurst"));
  CHECK(eventually([&] { return machine.property(service, "NRestarts") != "0"; }));
  CHECK(connect_unix(machine.host_path(pulld_socket)));

  machine.write(config_file, config_with(""));
  await_new_process(machine, "0");
  CHECK(status_shows(machine, "Serving"));
}

}  // namespace
}  // namespace pulld::test

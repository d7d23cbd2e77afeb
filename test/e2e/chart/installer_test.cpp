// The installer's image, run by containerd as the chart would have it, on a node under systemd.

#include "host.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

// A container with the arguments and the settings that the chart makes of some values.
class Installer {
 public:
  Installer(const Host& host, const std::string& values, const std::string& release = "pulld/pulld")
      : host_{host}, name_{"pod-" + std::to_string(++count)} {
    const Yaml pod = at(rendered(values, "DaemonSet", "pulld-default"), {"spec", "template"});
    const Path settings = "/run/settings/" + name_;
    for (const auto& annotation : at(pod, {"metadata", "annotations"}).entries) {
      host.machine.write(settings / Path{annotation.key}.filename(), annotation.value.text);
    }
    // ctr asks for the capabilities that it has itself, and the machine lacks some of root's.
    Words command{
        "systemd-run",
        "--quiet",
        "--service-type=oneshot",
        "ctr",
        "run",
        "--detach",
        "--privileged",
        "--cgroup=",
        "--cpu-shares=0",
        "--net-host",
        "--with-ns=pid:/proc/1/ns/pid",
        "--log-uri=file://" + log_file(),
        "--mount=type=bind,options=rbind:ro,dst=/etc/pulld-installer,src=" + settings.string(),
        "--env=RELEASE=" + release,
        "--env=POD=" + name_,
        "--env=POD_UID=" + name_,
        "--env=CHECK_INTERVAL=1",
        host.image(),
        name_,
        "pulld-installer"};
    const Words arguments = texts_of(at(pod, {"spec", "containers", "args"}));
    command.insert(command.end(), arguments.begin(), arguments.end());
    host.must(command);
  }
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;
  ~Installer() { host_.machine.run({"ctr", "tasks", "delete", "--force", name_}); }

  [[nodiscard]] std::string log() const { return host_.read(log_file()); }

  void await(const std::string& text) const {
    const bool said = eventually([&] { return log().find(text) != std::string::npos; });
    INFO("waiting for: " << text << '\n' << log());
    REQUIRE(said);
  }

  // Waits for the first verdict, and gives what the readiness probe makes of it.
  [[nodiscard]] Output verdict() const {
    await("the installer is at work.\n");
    const bool judged = eventually([&] { return log().find("ready: ", 9) != std::string::npos; });
    INFO(log());
    REQUIRE(judged);
    return probe();
  }

  void require_ready() const {
    const Output output = verdict();
    INFO(log() << output.err);
    REQUIRE(output.status == 0);
  }

  void require_unready(const std::string& cause) const {
    const Output output = verdict();
    INFO(log() << output.err);
    REQUIRE_THAT(output.out, contains(cause));
    REQUIRE(output.status == 1);
  }

  [[nodiscard]] Output probe() const {
    return host_.machine.run(
        {"ctr", "tasks", "exec", "--exec-id=probe", name_, "pulld-installer", "ready"});
  }

  // The same pod, after its container was killed.
  void restart() const {
    host_.must({"ctr", "tasks", "delete", "--force", name_});
    host_.must({"rm", log_file()});
    host_.must({"ctr", "tasks", "start", "--detach", "--log-uri=file://" + log_file(), name_});
  }

  // Runs another `remove` in this container, for which the node's files are out of reach.
  [[nodiscard]] std::string remove_while_confined() const {
    const std::string script =
        "busybox mount -t tmpfs tmpfs /proc/1; pulld-installer remove >/run/log & "
        "until [ $(sed -n '$=' /run/log) = 2 ]; do sleep 0.1; done; tail -n 1 /run/log";
    return host_.machine
        .run({"ctr", "tasks", "exec", "--exec-id=confined", name_, "sh", "-c", script})
        .out;
  }

  // As the kubelet ends a pod that is deleted or evicted.
  void terminate() const {
    host_.must({"ctr", "tasks", "kill", name_});
    wait_for("the container to end", [&] { return probe().status != 0; });
  }

 private:
  [[nodiscard]] std::string log_file() const { return "/run/" + name_ + ".log"; }

  static inline int count = 0;
  const Host& host_;
  std::string name_;
};

struct BootedHost : Host {
  BootedHost() {
    machine.install_stand_in_kubelet();
    boot();
    stock = files();
  }

  [[nodiscard]] std::string settings() const { return must({"/opt/pulld/bin/pullctl", "config"}); }

  [[nodiscard]] bool kubelet_uses_pulld() const {
    const Output status =
        machine.run({"sh", "-c", "PATH=/opt/pulld/bin:$PATH pullctl status -o json"});
    return status.out.find("\"kubeletConnected\": true") != std::string::npos;
  }

  std::string stock;
};

const std::string removal = "action: remove";

TEST_CASE("the installer takes a node from stock through changes and an upgrade, and back") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  const std::string first = "settings: {maxSlowPulls: 7}";

  Installer{host, "action: check"}.require_ready();
  CHECK(host.files() == host.stock);

  {
    const Installer pod{host, first};
    pod.require_ready();
    CHECK(host.kubelet_uses_pulld());
    CHECK_THAT(host.settings(),
               contains("maxSlowPulls: 7\n") && contains("serializeImagePulls: auto\n"));

    INFO("another release leaves the node alone");
    Installer{host, "", "other/pulld"}.require_unready("of the release pulld/pulld");
    Installer{host, removal, "other/pulld"}.require_ready();
    pod.terminate();
  }
  const Words runs = host.runs();
  const std::string installed = host.files();
  {
    INFO("a new pod finds nothing to do");
    const std::string work = host.machine.journal({"--identifier=pulld-installer"});
    Installer{host, first}.require_ready();
    CHECK(host.machine.journal({"--identifier=pulld-installer"}) == work);
  }
  Installer{host, "settings: {maxSlowPull: 8}"}.require_unready("did you mean maxSlowPulls");
  CHECK(host.files() == installed);

  Installer{host, "settings: {prePullImages: [127.0.0.1:1/base:v1]}"}.require_ready();
  CHECK_THAT(host.settings(), contains("127.0.0.1:1/base:v1") && contains("maxSlowPulls: 3\n"));
  Installer{host, "settings: {observeOnly: true}"}.require_ready();
  CHECK_THAT(host.settings(),
             contains("observeOnly: true\n") && contains("serializeImagePulls: true\n"));
  CHECK(host.runs() == runs);

  const std::string more = R"(
settings: {registryMirrors: {registry.example: {endpoints: ["http://127.0.0.1:1"]}}}
monitoring: {podMonitor: {enabled: true}})";
  Installer{host, more}.require_ready();
  CHECK_THAT(host.must({"cat", "/proc/net/tcp", "/proc/net/tcp6"}), contains("00000000:281E"));
  CHECK_THAT(host.read("/etc/containerd/certs.d/registry.example/hosts.toml"),
             contains("127.0.0.1:1"));
  CHECK(host.run_of("containerd") != runs[2]);

  // The node's build now differs from the image's, as it does at an upgrade.
  const std::string before_upgrade = host.run_of("pulld");
  host.must({"sh", "-ec", "cd /opt/pulld/bin; cp pulld older; echo >>older; mv older pulld"});
  {
    const Installer pod{host, more};
    pod.require_ready();
    CHECK(host.run_of("pulld") != before_upgrade);
    CHECK(host.run_of("kubelet") == runs[1]);

    INFO("readiness follows doctor, and the installer does not fight an operator");
    host.must({"/opt/pulld/bin/pullctl", "setup", "--undo", "--restart-kubelet"});
    pod.await("bypasses pulld");
    CHECK(pod.probe().status == 1);
    pod.restart();
    pod.require_unready("Delete this pod to try again.");
    CHECK_FALSE(host.kubelet_uses_pulld());
  }
  host.machine.write("/var/lib/pulld-installer/hold", "");
  Installer{host, first}.require_unready("on hold");
  CHECK_FALSE(host.kubelet_uses_pulld());
  host.must({"rm", "/var/lib/pulld-installer/hold"});
  Installer{host, first}.require_ready();
  CHECK(host.kubelet_uses_pulld());

  Installer{host, removal}.require_ready();
  CHECK(host.files() == host.stock);
  CHECK(host.read("/run/kubelet.flags") == "--config=/var/lib/kubelet/config.yaml\n");
  CHECK(host.machine.property("pulld.socket", "ActiveState") == "inactive");
}

TEST_CASE("the installer refuses a node that cannot take pulld, and leaves it as it was") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  const auto refuses = [&](const std::string& breakage, const std::string& repair,
                           const std::string& cause) {
    INFO(breakage);
    host.must({"sh", "-ec", breakage});
    const std::string before = host.files();
    Installer{host, ""}.require_unready(cause);
    CHECK(host.files() == before);
    host.must({"sh", "-ec", repair});
  };
  const std::string unmount = "umount /usr/lib/os-release";
  const auto claim = [](const std::string& id) {
    return "echo ID=" + id + " >/run/os; mount --bind /run/os /usr/lib/os-release";
  };
  refuses(claim("bottlerocket"), "true", "cannot run on Bottlerocket");
  Installer{host, removal}.require_ready();
  refuses("echo 'ID=\"talos\"' >/run/os", unmount, "cannot run on Talos");
  refuses("mount --bind -o ro /opt /opt", "umount /opt", "/opt/pulld is read-only");
  refuses("mv /etc/systemd/system/kubelet.service /run",
          "mv /run/kubelet.service /etc/systemd/system", "Setup refuses this node");

  refuses("mkdir /etc/machine-config-daemon", "rmdir /etc/machine-config-daemon", "OpenShift");
  refuses("printf '#!/bin/sh\\necho pulld 0.1.0' >/usr/bin/pulld; chmod +x /usr/bin/pulld",
          "rm /usr/bin/pulld", "needs 0.2.0 or later");

  // Only a mirror makes setup restart containerd, which would then take up this untried edit.
  host.must({"sh", "-c", "echo '# Edited.' >>/etc/containerd/config.toml"});
  Installer{host,
            "action: check\n"
            "settings: {registryMirrors: {registry.example: {endpoints: ['http://127.0.0.1:1']}}}"}
      .require_unready("Setup refuses this node");

  const Installer pod{host, "action: check"};
  pod.require_ready();
  host.must({"mv", "/run/systemd/system", "/run/systemd/hidden"});
  pod.restart();
  pod.require_unready("does not run systemd");
  CHECK(pod.remove_while_confined() == "ready: this release has nothing on this node.\n");
}

TEST_CASE("setup goes on to its end when the installer is killed") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  // The kubelet's restart waits here, so that the kill falls into the middle of setup.
  host.machine.write("/run/systemd/system/kubelet.service.d/gate.conf",
                     "[Service]\nExecStartPre=/bin/sh -c 'touch /run/at-gate; "
                     "until [ -e /run/gate-open ]; do sleep 0.1; done'\n");
  {
    const Installer killed{host, ""};
    wait_for("the kubelet's restart", [&] { return host.has("/run/at-gate"); });
  }
  const Installer pod{host, ""};
  host.machine.write("/run/gate-open", "");
  pod.require_ready();
  CHECK(host.kubelet_uses_pulld());
  CHECK_THAT(pod.log(), !contains("restarted"));
}

TEST_CASE("the installer takes the kubelet off a pulld that stays down", "[.slow]") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  const Installer pod{host, ""};
  pod.require_ready();

  host.machine.systemctl({"stop", "pulld.socket", "pulld.service"});
  pod.await("pulld does not answer");
  CHECK(eventually([&] { return pod.probe().status == 0; }));

  host.machine.write("/run/systemd/system/pulld.service.d/broken.conf",
                     "[Service]\nExecStart=\nExecStart=/bin/false\n");
  host.machine.systemctl({"daemon-reload"});
  host.machine.systemctl({"stop", "pulld.socket", "pulld.service"});
  SECTION("after some checks") {
    pod.await("unready: pulld was down and did not start, so the kubelet now pulls without it.");
    CHECK(pod.probe().status == 1);
  }
  SECTION("before its pod ends") {
    pod.terminate();
    CHECK_THAT(pod.log(), contains("the kubelet now pulls without it"));
  }
  CHECK(host.read("/run/kubelet.flags") == "--config=/var/lib/kubelet/config.yaml\n");
}

TEST_CASE("a setup that fails puts the earlier settings back, and is not repeated", "[.slow]") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  Installer{host, "settings: {maxSlowPulls: 7}"}.require_ready();
  const std::string before = host.read("/etc/pulld/config.d/50-chart.yaml");
  Installer{host, "settings: {containerRuntimeEndpoint: 'unix:///run/typo.sock'}"}.require_unready(
      "cannot reach the runtime");
  CHECK_THAT(host.settings(), !contains("typo.sock"));
  CHECK_NOTHROW(host.must({"/opt/pulld/bin/pullctl", "doctor"}));

  // This containerd does not start with a mirror.
  host.machine.write(
      "/run/systemd/system/containerd.service.d/fussy.conf",
      "[Service]\nExecStartPre=/bin/sh -c '! grep config_path /etc/containerd/config.toml'\n");
  const Installer pod{
      host, "settings: {registryMirrors: {registry.example: {endpoints: ['http://127.0.0.1:1']}}}"};
  pod.require_unready("Delete this pod to try again.");
  CHECK(host.read("/etc/pulld/config.d/50-chart.yaml") == before);
  CHECK_THAT(host.settings(), contains("maxSlowPulls: 7\n") && !contains("registry.example"));
  CHECK(host.kubelet_uses_pulld());
  const Words runs = host.runs();
  pod.restart();
  pod.require_unready("Delete this pod to try again.");
  CHECK(host.runs() == runs);
}

TEST_CASE("after a power cut at any step, the next installer finishes the work", "[.slow]") {
  if (!Host::can_run("the installer")) return left_out();
  BootedHost host;
  const auto cut_power_when = [&](const std::string& values, const Path& path, bool present) {
    INFO(path);
    std::optional<Installer> pod{std::in_place, host, values};
    wait_for(path.string(), [&] { return host.has(path) == present; });
    host.machine.run({"systemctl", "kill", "--signal=KILL", "pulld-installer.service"});
    pod.reset();
    host.machine.power_off();
    host.machine.boot();
  };
  for (const char* path : {"/etc/pulld/config.d/50-chart.yaml", "/opt/pulld.new", "/opt/pulld",
                           "/etc/systemd/system/kubelet.service.d/zz-pulld.conf"}) {
    cut_power_when("", path, true);
  }
  Installer{host, ""}.require_ready();
  CHECK(host.kubelet_uses_pulld());

  for (const char* path : {"/etc/systemd/system/kubelet.service.d/zz-pulld.conf",
                           "/etc/systemd/system/pulld.socket"}) {
    cut_power_when(removal, path, false);
  }
  Installer{host, removal}.require_ready();
  CHECK(host.files() == host.stock);
  CHECK(host.machine.property("kubelet.service", "ActiveState") == "active");
}

TEST_CASE("a node that has the .deb keeps it, and gets only the settings and setup", "[.slow]") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  const Path debs = host.machine.host_path("/root/debs");
  std::filesystem::copy(prepared("/dependencies"), debs);
  std::filesystem::copy(prepared(".deb"), debs / "pulld.deb");
  host.must({"sh", "-c", "dpkg --unpack /root/debs/*.deb && dpkg --configure --pending"});
  const std::string packaged = host.files();
  {
    const Installer pod{host, "settings: {maxSlowPulls: 7}"};
    pod.require_ready();
    CHECK_THAT(pod.probe().out, contains("from the node's package"));
  }
  CHECK_FALSE(host.has("/opt/pulld"));
  CHECK(host.kubelet_uses_pulld());
  CHECK_THAT(host.must({"pullctl", "config"}), contains("maxSlowPulls: 7\n"));

  Installer{host, removal}.require_ready();
  CHECK(host.files() == packaged);
  CHECK_FALSE(host.kubelet_uses_pulld());
  CHECK_THAT(host.must({"pullctl", "config"}), contains("maxSlowPulls: 3\n"));
}

TEST_CASE("a node keeps the tarball and the options that it had before the chart", "[.slow]") {
  if (!Host::can_run("the installer")) return left_out();
  const BootedHost host;
  std::filesystem::copy(prepared(".tar.gz"), host.machine.host_path("/root/pulld.tar.gz"));
  host.must({"sh", "-ec", "cd /root; tar -xf pulld.tar.gz; sh pulld-*/install"});
  const std::string installed = host.files();
  host.must({"/opt/pulld/bin/pullctl", "setup", "--no-watch-pods", "--restart-kubelet"});
  const auto watches_after = [&](const std::string& values) {
    Installer{host, values}.require_ready();
    return host.read("/var/lib/pulld-setup/journal.json").find("\"watchPods\": false") ==
           std::string::npos;
  };
  CHECK_FALSE(watches_after(""));
  CHECK_FALSE(watches_after("setup: {watchPods: false}"));
  // The chart takes back an option of its own.
  CHECK(watches_after(""));

  Installer{host, removal}.require_ready();
  CHECK(host.files() == installed);
  CHECK_FALSE(host.kubelet_uses_pulld());
}

TEST_CASE("two builds of the image are the same bytes", "[.slow]") {
  if (!Host::can_run("the image")) return left_out();
  const auto sum = [](const char* name) {
    return must_run({"sha256sum", prepared(name)}).substr(0, 64);
  };
  CHECK(sum("/installer.oci.tar") == sum("/installer-again.oci.tar"));
}

}  // namespace
}  // namespace pulld::test

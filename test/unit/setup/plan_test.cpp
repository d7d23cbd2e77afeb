// What setup plans for a kubelet, and what it checks before its first write.

#include "unit/setup/kubelet_helpers.hpp"

namespace pulld::test {
namespace {

using setup::Mode;

TEST_CASE("a kubelet that could not reach pulld's socket, or hides its flags, is refused") {
  using Case = std::tuple<std::string, std::string, std::string>;
  const auto [command, script, cause] = GENERATE(
      Case{"/usr/bin/docker run --name kubelet image kubelet --v=2", "", "container, with docker"},
      Case{"podman run -v /a:/kubelet image /opt/bin/kubelet", "", "container, with podman"},
      Case{"/opt/bin/kubelet\nRootImage=/a.raw", "", "container, with RootDirectory="},
      Case{"/opt/bin/kubelet\nUser=kube", "", "as the user kube"},
      Case{"/opt/kubelet --v=2", "exec /usr/bin/nerdctl run image \"$@\"", "with nerdctl"},
      Case{"/opt/kubelet", "exec \"${DOCKER}\" -H a \\\n run image \"$@\"", "with DOCKER"},
      Case{"/opt/bin/kubelet --config-dir=/etc/%H", "", "cannot expand that specifier"},
      Case{"/opt/kubelet --v=2", "exec /opt/inner \"$@\"", "the script /opt/inner starts"},
      Case{"/opt/kubelet --v=2", "exec /opt/bin/kubelet", "through the script /opt/kubelet"},
      Case{"/opt/kubelet", "exec /opt/bin/kubelet \"$@\" --config /a", "hides its flags"},
      Case{"/opt/launch --name kubelet image kubelet", "", "through /opt/launch"});
  CAPTURE(command, script);
  FakeNode node{"generic"};
  node.write(unit_path, unit_with(command));
  node.write("/opt/kubelet", "#!/bin/sh\n" + script + '\n');
  node.write("/opt/inner", "#!/bin/sh\nexec ctr run image kubelet \"$@\"\n");
  check_refused(node, cause);
}

TEST_CASE("a launcher or a script that only passes the flags on is no obstacle") {
  FakeNode node{"generic"};
  node.write("/opt/kubelet",
             "#!/bin/sh\n# docker run is gone.\nuntil crictl info; do sleep 1; done; exec "
             "/opt/bin/kubelet \"$@\"\n");
  node.write("/opt/bin/kubelet-1.34", "\177ELF");
  const std::string start =
      GENERATE("/usr/bin/nice -n -5 /opt/bin/kubelet", "/usr/bin/env A=/kubelet kubelet",
               "/opt/kubelet", "/opt/bin/kubelet-1.34");
  node.write(unit_path, unit_with(start + " --config kubelet.yaml\nWorkingDirectory=/etc"));
  node.set_up({.restart_kubelet = true});
  CHECK(node.kubelet().image_endpoint.value == pulld_endpoint);
  CHECK(node.pulld().runtime_socket == "/run/crio/crio.sock");
}

TEST_CASE("a file that cannot be written is found before the first write") {
  FakeNode node;
  node.write("/etc/systemd", "a file where a folder should be");
  check_refused(node, "zz-pulld-flags.conf cannot be written (/etc/systemd is not a folder)");
  CHECK(node.systemctl_calls.empty());
}

TEST_CASE("flags stand in for a drop-in that cannot be written") {
  FakeNode node;
  node.write("/etc/kubernetes", "a file where a folder should be");
  node.set_up();
  CHECK(node.kubelet().image_endpoint.from_flag);
  CHECK_FALSE(reads_drop_ins(command_of(node)));
}

TEST_CASE("the drop-in brings the kubelet no other change") {
  SECTION("an empty list stays empty") {
    FakeNode node;
    node.append(kubelet_config, "enforceNodeAllocatable: []\nclusterDNS: [192.0.2.1]\n");
    node.set_up();
    CHECK_THAT(node.read(kubelet_drop_in),
               contains("\nenforceNodeAllocatable: []\n") && !contains("DNS"));
  }
  SECTION("a drop-in that the kubelet never read stays unread") {
    FakeNode node{"nodeadm"};
    node.write("/etc/kubernetes/kubelet/config.json.d/old.conf", kubelet_yaml("maxPods: 1\n"));
    node.set_up();
    CHECK(node.has(kubelet_drop_in));
  }
}

TEST_CASE("the drop-in follows a later one that sets a ceiling") {
  FakeNode node{"generic"};
  node.write("/etc/kubelet.d/site.conf", kubelet_yaml("maxParallelImagePulls: 6\n"));
  node.set_up();
  CHECK_FALSE(node.kubelet().max_parallel.value);
  CHECK(node.pulld().scheduling.max_parallel == 6);
}

TEST_CASE("the kubelet itself is asked what it makes of the plan") {
  FakeNode node;
  const std::string stock = logged(R"({"MaxPods":9,"Lists":{"A":[]},"RegistryPullQPS":5})");
  const auto answer = [&](const std::string& planned) {
    node.kubelet_log = [=](const Words& command) {
      return reads_drop_ins(command) ? planned : stock;
    };
  };
  SECTION("only the pull settings differ") {
    answer(logged(R"({"MaxPods":9,"Lists":{"A":null},"RegistryPullQPS":0})"));
    CHECK(node.setup().status == 0);
  }
  SECTION("another setting differs") {
    answer(logged(R"({"MaxPods":9,"Lists":{"A":["x"]}})"));
    check_refused(node, "would also change the kubelet's lists");
  }
  SECTION("a later kubelet logs the text of a file") {
    node.kubelet_log = [](const Words& command) {
      return std::string{R"({"msg":"Effective KubeletConfiguration","config":"maxPods: )"} +
             (reads_drop_ins(command) ? "1" : "2") + R"(\n"})";
    };
    check_refused(node, "would also change the kubelet's maxPods");
  }
  SECTION("it refuses the plan, and its settings are not repeated") {
    answer(R"({"msg":"command failed","err":"invalid configuration, path: &{Token:secret}"})");
    check_refused(node, "would not start with setup's files: invalid configuration\n");
  }
  SECTION("it panics") {
    answer("a warning\npanic: unrecognized feature gate\n\ngoroutine 1 [running]:\n");
    check_refused(node, "setup's files: panic: unrecognized feature gate\n");
  }
  SECTION("it runs, but would not start again as its files are now") {
    node.kubelet_log = [&](const Words& command) {
      return setup::flag_value(command, "--config") ? R"(E01 "command failed" err="bad key")"
                                                    : stock;
    };
    check_refused(node, "with or without pulld: bad key", {.restart_kubelet = true});
    CHECK(node.runs[kubelet] == 1);
  }
}

TEST_CASE("containerd is not restarted onto someone else's untried change") {
  FakeNode node;
  node.containerd_version = "2.1.0";
  node.more_properties = [](const auto&) {
    return "NRestarts=0\nExecMainStartTimestampMonotonic=1\n";
  };
  const setup::SetupOptions tune{.lift_download_limit = true, .restart_runtime = true};
  check_refused(node, "config.toml has changed since containerd.service started", tune);

  std::filesystem::last_write_time(
      node.path(containerd_config),
      std::chrono::file_clock::from_sys(std::chrono::system_clock::time_point{}));
  node.set_up({.lift_download_limit = true});
  node.undo();
  CHECK_THAT(node.set_up(tune), contains("restarted containerd.service"));
}

TEST_CASE("a unit's specifiers, patterns and continued lines read as in systemd") {
  FakeNode node{"generic"};
  node.write(unit_path, unit_with("/opt/bin/kubelet --config=%E/%p.yaml --a=%H%% $A "
                                  "$B\nEnvironmentFile=-/etc/%N.env/*.env"));
  node.write("/etc/kubelet.env/1.env", "A=\"--labels=a,\\\nb\\\n  --c\"\nB=--old\n");
  node.write("/etc/kubelet.env/2.env", "B=--new\n");
  node.write("/etc/kubelet.env/3.off", "B=--off\n");
  CHECK(command_of(node) == Words{"/opt/bin/kubelet", "--config=/etc/kubelet.yaml", "--a=%H%",
                                  "--labels=a,b", "--c", "--new"});
}

TEST_CASE("auto mode keeps the kubelet's ceiling, and says so") {
  const auto [ceiling, expected, verb] = GENERATE(table<int, int, std::string>(
      {{3, 3, "keeps"}, {1, config::default_adaptive_ceiling, "lifts"}}));
  FakeNode node;
  const std::string line = "maxParallelImagePulls: " + std::to_string(ceiling);
  node.append(kubelet_config, line + '\n');
  CHECK_THAT(node.set_up({.mode = Mode::automatic}), contains(verb + ' ' + line));
  CHECK(node.pulld().scheduling.adaptive);
  CHECK(node.pulld().scheduling.max_parallel == expected);
}

TEST_CASE("observe mode takes the kubelet's limits, and leaving it is a reload") {
  FakeNode node{"generic"};
  node.set_up({.mode = Mode::observe, .restart_kubelet = true});
  node.set_up();
  CHECK(node.pulld().scheduling.observe_only);
  CHECK_FALSE(node.pulld().scheduling.adaptive);
  CHECK(node.pulld().scheduling.max_parallel == 4);

  const auto runs = node.runs;
  node.set_up({.mode = Mode::automatic, .restart_kubelet = true});
  CHECK_FALSE(node.pulld().scheduling.observe_only);
  CHECK(node.runs == runs);
}

}  // namespace
}  // namespace pulld::test

// Setup never leaves a node worse: it refuses, or rolls back, or follows the node's later changes.

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "setup/unit_file.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"

namespace pulld::test {
namespace {

using setup::Mode;
using Words = std::vector<std::string>;

const std::string kubelet = "kubelet.service";
const std::string unit_path = "/etc/systemd/system/kubelet.service";
const std::string kubelet_config = "/var/lib/kubelet/config.yaml";
const std::string refresh_drop_in = unit_path + ".d/zz-pulld-refresh.conf";

std::string unit_with(const std::string& command) {
  return "[Service]\nExecStart=" + command + '\n';
}

Words command_of(const FakeNode& node) {
  return setup::read_service(Tree{node.path("/")}, kubelet).value_or(setup::Service{}).command;
}

void check_refused(FakeNode& node, const std::string& cause,
                   const setup::SetupOptions& options = {}) {
  const auto before = node.snapshot();
  const Output output = node.setup(options);
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains(cause));
  CHECK(node.snapshot() == before);
}

// As systemd starts the kubelet: the refresh comes first, and may fail.
Output start_kubelet(FakeNode& node) {
  node.runs.erase(kubelet);
  Output output = node.setup({.refresh = true});
  node.start(kubelet);
  return output;
}

bool reads_drop_ins(const Words& command) {
  return setup::flag_value(command, "--config-dir").has_value();
}

std::string logged(const std::string& settings) {
  return R"({"msg":"KubeletConfiguration","configuration":)" + settings + "}\nmore\n";
}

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
  const auto answer = [&](std::string planned) {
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

TEST_CASE("a node that does not work after a restart is rolled back") {
  FakeNode node;
  node.containerd_version = "2.1.0";
  if (GENERATE(false, true)) {
    node.set_up({.restart_kubelet = true});
    node.append(kubelet_drop_in, "# An edit, which the next run would move aside.\n");
  }
  const bool was_set_up = node.has(kubelet_drop_in);
  const auto before = node.snapshot();
  const auto is_changed = [&] { return node.snapshot() != before; };
  const auto after = [&](const std::string& call, const std::function<void(bool)>& act) {
    node.after_systemctl = [=](const std::string& now) {
      if (now == call) act(is_changed());
    };
  };
  const auto check_rolled_back = [&](const std::string& cause) {
    const Output output = node.setup({.mode = Mode::automatic,
                                      .lift_download_limit = true,
                                      .restart_kubelet = true,
                                      .restart_runtime = true});
    CHECK(output.status == 1);
    CHECK_THAT(output.err, contains(cause) && contains("rolled back, and the node runs as before"));
    CHECK(node.snapshot() == before);
    CHECK(node.runs.contains(kubelet));
    CHECK(node.runs.contains("containerd.service"));
    CHECK(node.runs.contains("pulld-watch.service") == was_set_up);
    CHECK(std::ranges::count(findings(node), "restart-needed") == 0);
  };
  SECTION("the runtime exits") {
    after("restart containerd.service", [&](bool changed) {
      if (changed) node.runs.erase("containerd.service");
    });
    check_rolled_back("containerd.service exited: its last words");
  }
  SECTION("the runtime serves no images") {
    after("restart containerd.service", [&](bool changed) {
      node.image_call_error = changed ? std::optional{"unknown service"} : std::nullopt;
    });
    check_rolled_back("an image call fails since containerd.service restarted: unknown service");
  }
  SECTION("the kubelet exits soon after its first call") {
    after("restart kubelet.service", [&](bool changed) {
      node.alter_daemon = [&node, changed](auto&) { node.runs[kubelet] += changed ? 1 : 0; };
    });
    check_rolled_back("kubelet.service exited: its last words");
  }
  SECTION("the kubelet does not call pulld") {
    node.alter_daemon = [](auto& daemon) { daemon.kubelet_connected = false; };
    check_rolled_back("kubelet.service made no image call to pulld");
  }
}

TEST_CASE("a rollback that does not help says so") {
  FakeNode node;
  node.failing_call = "restart kubelet.service";
  node.before_systemctl = [&](const std::string& call) {
    if (call == node.failing_call) node.runs.erase(kubelet);
  };
  check_refused(node, "Job failed.; every file is as before, but that did not help",
                {.restart_kubelet = true});
}

TEST_CASE("a restart that fails on the files of an earlier run leads back to the stock node") {
  FakeNode node;
  const auto stock = node.snapshot();
  node.set_up();
  node.more_properties = [&](const std::string& unit) {
    return node.runs.contains(unit) ? "" : "SubState=auto-restart\n";
  };
  node.after_systemctl = [&](const std::string& call) {
    if (call == "restart kubelet.service" && node.has(kubelet_drop_in)) node.runs.erase(kubelet);
  };
  if (const bool restarted_by_hand = GENERATE(false, true); restarted_by_hand) {
    node.runs.erase(kubelet);
    CHECK(findings(node) == Words{"kubelet-down"});
  }
  const Output output = node.setup({.restart_kubelet = true});
  CHECK_THAT(output.err, contains("kubelet.service exited") && contains("runs without pulld"));
  CHECK(node.snapshot() == stock);
  CHECK(node.runs.contains(kubelet));
}

TEST_CASE("a kubelet that keeps failing before its node joins is no obstacle") {
  FakeNode node;
  node.remove("/var/lib/kubelet");
  const auto now =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::microseconds{1};
  node.more_properties = [&](const std::string& unit) {
    if (unit == kubelet) ++node.runs[unit];
    return "NRestarts=9\nExecMainStartTimestampMonotonic=" + std::to_string(now * 2) + '\n';
  };
  node.runs.erase("containerd.service");
  CHECK_THAT(node.set_up({.restart_kubelet = true}), contains("keeps failing, as it did before"));
  CHECK(std::ranges::count(findings(node), "kubelet-down") == 0);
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
  CHECK_THAT(node.set_up(tune), contains("restarted containerd.service"));
}

TEST_CASE("undo does not end a kubelet that runs") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  const setup::SetupOptions undo{.restart_kubelet = true, .undo = true};
  SECTION("a folder that the operator's own command names stays") {
    node.write(unit_path + ".d/override.conf",
               "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet "
               "--config-dir=/etc/kubernetes/pulld.conf.d\n");
    node.set_up(undo);
    CHECK(std::filesystem::is_empty(node.path("/etc/kubernetes/pulld.conf.d")));
  }
  SECTION("a kubelet whose own files are broken is not restarted") {
    node.kubelet_log = [](const Words& command) {
      return setup::flag_value(command, "--config") ? "panic: bad gate" : logged("{}");
    };
    check_refused(node, "with or without pulld: panic: bad gate", undo);
  }
  SECTION("one that exits all the same is reported") {
    node.after_systemctl = [&](const std::string& call) {
      if (call == "restart kubelet.service") node.runs.erase(kubelet);
    };
    CHECK_THAT(node.setup(undo).err, contains("kubelet.service exited"));
  }
}

TEST_CASE("the operator's drop-in in setup's folder goes on counting, and undo names it") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  const std::string theirs = "/etc/kubernetes/pulld.conf.d/10-site.conf";
  node.write(theirs, kubelet_yaml("maxPods: 250\n"));
  node.kubelet_log = [](const Words& command) {
    return logged(reads_drop_ins(command) ? R"({"MaxPods":250})" : R"({"MaxPods":110})");
  };
  node.append(kubelet_config, "clusterDNS: []\n");
  CHECK(start_kubelet(node).status == 0);
  CHECK(node.kubelet().image_endpoint.value == pulld_endpoint);
  CHECK_THAT(node.undo(), contains("The kubelet no longer reads " + theirs));
}

TEST_CASE("what others have built on setup's lines in containerd's config stays") {
  FakeNode node;
  node.containerd_version = "2.1.0";
  node.write(containerd_config, "version = 3\n[debug]\n");
  const std::string table = "[plugins.\"io.containerd.transfer.v1.local\"]\n";
  const std::string mark = "  # added by pullctl setup";
  const auto replace = [&](const std::string& from, const std::string& to) {
    node.write(containerd_config, absl::StrReplaceAll(node.read(containerd_config), {{from, to}}));
  };
  SECTION("a key in a table that setup opened") {
    node.set_up({.lift_download_limit = true});
    node.append(containerd_config, "\n# Ours.\nmax_concurrent_uploaded_layers = 2\n");
    if (GENERATE(false, true)) node.set_up();
    node.undo();
    CHECK(node.read(containerd_config) ==
          "version = 3\n[debug]\n" + table + "\n# Ours.\nmax_concurrent_uploaded_layers = 2\n");
  }
  SECTION("the format of a file that setup made") {
    node.remove(containerd_config);
    node.set_up({.lift_download_limit = true});
    node.append(containerd_config, "[debug]\n");
    node.undo();
    CHECK_THAT(node.read(containerd_config),
               Catch::Matchers::Matches("version = \\d\n\\[debug\\]\n"));
  }
  SECTION("a lower value on setup's line") {
    node.set_up({.lift_download_limit = true});
    replace("= 48", "= 10");
    for (int run = 0; run < 2; ++run) CHECK_THAT(node.set_up(), contains("as you have edited it"));
    node.undo();
    CHECK_THAT(node.read(containerd_config), contains(table + "max_concurrent_downloads = 10\n"));
  }
  SECTION("a value whose mark a tool has dropped is named") {
    node.set_up({.lift_download_limit = true});
    replace(mark, "");
    CHECK_THAT(node.undo(), contains("takes its max_concurrent_downloads for yours"));
  }
  SECTION("a registry's file in the folder that setup had containerd read") {
    node.containerd_version = "1.7.20";
    node.write(containerd_config, "version = 2\n");
    node.write("/etc/pulld/config.d/50.yaml",
               pulld_yaml("registryMirrors: {a.example: {endpoints: [https://m.example]}}"));
    node.set_up();
    const std::string theirs = "/etc/containerd/certs.d/b.example/hosts.toml";
    node.write(theirs, "[host]\n");
    std::filesystem::last_write_time(node.path(theirs),
                                     std::chrono::file_clock::now() + std::chrono::hours{1});
    CHECK_THAT(node.undo(), contains("keeps setup's config_path"));
    CHECK_THAT(node.read(containerd_config),
               contains("registry]\nconfig_path = \"/etc/containerd/certs.d\"\n"));
  }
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

TEST_CASE("a write that fails in spite of the checks is taken back") {
  FakeNode node;
  const auto stock = node.snapshot();
  node.before_systemctl = [&](const std::string& call) {
    if (call == "start pulld.socket") node.write("/etc/systemd", "now a file");
  };
  CHECK_THAT(node.setup().err, contains("nothing was changed"));
  node.remove("/etc/systemd");
  CHECK(node.snapshot() == stock);
  CHECK(std::ranges::count(findings(node), "restart-needed") == 0);
}

TEST_CASE("the kubelet's next start follows a change that was made after setup") {
  FakeNode node;
  const std::string own_unit = unit_path + ".d/20-site.conf";
  const std::string start =
      "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_EXTRA_ARGS";
  node.write(own_unit, start + " --max-pods=9\n");
  node.set_up({.restart_kubelet = true});
  CHECK_THAT(node.read(refresh_drop_in),
             contains("\nExecStartPre=-+/usr/bin/pullctl setup --refresh\n"));
  const auto follows = [&] {
    CHECK(std::ranges::count(findings(node), "setup-outdated") == 1);
    CHECK(start_kubelet(node).status == 0);
    CHECK(node.kubelet().image_endpoint.value == pulld_endpoint);
    CHECK(findings(node).empty());
  };
  SECTION("the last flag is removed") {
    node.write(own_unit, start);
    follows();
    CHECK(std::ranges::count(command_of(node), "--max-pods=9") == 0);
  }
  SECTION("it gets a --config-dir, which even setup's old copy does not hide") {
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--config-dir=/etc/own\n");
    node.write("/etc/own/10-site.conf", kubelet_yaml("registryPullQPS: 8\n"));
    CHECK(setup::flag_value(command_of(node), "--config-dir") == "/etc/own");
    follows();
    CHECK_FALSE(node.has(flags_drop_in));
    CHECK(node.pulld().scheduling.rate.qps == 8);
  }
  SECTION("it gets limits, as at `kubeadm join`") {
    node.append(kubelet_config, "maxParallelImagePulls: 7\n");
    follows();
    CHECK(node.pulld().scheduling.max_parallel == 7);
  }
  SECTION("it is pointed at an image proxy") {
    node.append(kubelet_config, "imageServiceEndpoint: unix:///run/soci.sock\n");
    follows();
    CHECK(node.pulld().runtime_socket == "/run/soci.sock");
  }
  SECTION("pulld's files are invalid meanwhile") {
    node.write(own_unit, start);
    node.append("/etc/pulld/config.yaml", "[");
    CHECK(start_kubelet(node).status == 0);
    CHECK(std::ranges::count(command_of(node), "--max-pods=9") == 0);
    CHECK(node.kubelet().image_endpoint.value == pulld_endpoint);
  }
  SECTION("it moves to where pulld cannot follow, and back") {
    node.write(own_unit, "[Service]\nExecStart=\nExecStart=/usr/bin/docker run image\n");
    CHECK_THAT(start_kubelet(node).err, contains("the kubelet starts without pulld"));
    CHECK(command_of(node) == Words{"/usr/bin/docker", "run", "image"});
    node.write(own_unit, start);
    start_kubelet(node);
    CHECK(findings(node).empty());
  }
  SECTION("nothing has changed, so nothing is done or said") {
    node.systemctl_calls.clear();
    CHECK(start_kubelet(node).out.empty());
    CHECK(node.systemctl_calls.empty());
  }
  SECTION("setup was undone") {
    node.undo();
    const auto stock = node.snapshot();
    start_kubelet(node);
    CHECK(node.snapshot() == stock);
  }
}

TEST_CASE("the refresh passes pulld-watch the kubelet's new flags") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--hostname-override=joined\n");
  start_kubelet(node);
  CHECK_THAT(node.read("/etc/systemd/system/pulld-watch.service.d/10-setup.conf"),
             contains("--node-name=joined"));
  CHECK(node.systemctl_calls.back() == "--no-block restart pulld-watch.service");
}

TEST_CASE("doctor notices a kubelet that is set up and still does not call pulld") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  node.alter_daemon = [](auto& daemon) { daemon.kubelet_connected = false; };
  CHECK(findings(node) == Words{"kubelet-not-connected"});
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

TEST_CASE("undo fails while a kubelet that setup cannot read would still use pulld") {
  FakeNode node{"generic"};
  node.write(unit_path, unit_with("/opt/start.sh"));
  const auto undo_with = [&](const std::string& script) {
    node.write("/opt/start.sh", "#!/bin/sh\n" + script + '\n');
    return node.setup({.restart_kubelet = true, .undo = true});
  };
  const std::string flag = "--image-service-endpoint=" + pulld_endpoint;
  CHECK(undo_with("exec kubelet\n# " + flag).status == 0);
  CHECK_THAT(undo_with("exec kubelet " + flag).err, contains("through /opt/start.sh"));
  node.write("/etc/flags", "FLAGS=" + flag);
  CHECK_THAT(undo_with(". /etc/flags; exec kubelet $FLAGS").err, contains("through /etc/flags"));
  node.write("/etc/kubelet.d/99.conf", kubelet_yaml("imageServiceEndpoint: " + pulld_endpoint));
  CHECK_THAT(undo_with("exec kubelet --config-dir /etc/kubelet.d").err, contains("99.conf"));

  node.alter_daemon = [](auto& daemon) { daemon.kubelet_connected = true; };
  const Output output = undo_with("exec kubelet $(cat flags)");
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains("a kubelet is still connected to pulld"));
}

}  // namespace
}  // namespace pulld::test

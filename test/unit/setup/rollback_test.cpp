// What setup and undo do about a node that does not work after a restart.

#include <algorithm>

#include "unit/setup/kubelet_helpers.hpp"

namespace pulld::test {
namespace {

using setup::Mode;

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

TEST_CASE("doctor notices a kubelet that is set up and still does not call pulld") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  node.alter_daemon = [](auto& daemon) { daemon.kubelet_connected = false; };
  CHECK(findings(node) == Words{"kubelet-not-connected"});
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

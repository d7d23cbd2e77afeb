// What doctor finds on a node, before and after setup.

#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"
#include "unit/setup/mirror_helpers.hpp"

namespace pulld::test {
namespace {

using Words = std::vector<std::string>;

TEST_CASE("doctor names each way a stock kubelet stands in front of pulld") {
  FakeNode node;
  CHECK(findings(node) == Words{"kubelet-bypasses", "kubelet-serialises", "kubelet-rate-limits"});
  node.append("/var/lib/kubelet/config.yaml",
              "maxParallelImagePulls: 2\nregistryPullQPS: 0\n"
              "imageServiceEndpoint: " +
                  pulld_endpoint);
  CHECK(findings(node) == Words{"unit-order", "kubelet-limits-parallel", "watch-off"});
}

TEST_CASE("doctor names each thing that goes wrong after setup, and the fix") {
  FakeNode node;
  node.set_up();
  CHECK(findings(node) == Words{"restart-needed"});
  node.set_up({.restart_kubelet = true});
  CHECK(node.doctor().out == "Node flavour: kubeadm\nNothing is wrong.\n");

  const auto expect = [&](const Words& checks, int status, const std::string& text) {
    const auto before = node.snapshot();
    CHECK(findings(node) == checks);
    CHECK(node.doctor().status == status);
    CHECK_THAT(node.doctor().out, contains(text));
    CHECK(node.snapshot() == before);
  };
  const auto setup_fixes_it = [&] {
    node.set_up({.lift_download_limit = true, .restart_kubelet = true, .restart_runtime = true});
    CHECK(findings(node).empty());
  };

  SECTION("a flag") {
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS='--serialize_image_pulls --v 2'");
    expect({"flag-overrides", "setup-outdated"}, 1,
           "the flag --serialize-image-pulls beats every config file");
    setup_fixes_it();
  }
  SECTION("a new command in the unit") {
    node.write("/etc/systemd/system/kubelet.service.d/override.conf",
               "ExecStart=\nExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS "
               "$KUBELET_CONFIG_ARGS --v=4\n");
    expect({"setup-outdated"}, 1, "has changed since setup");
    setup_fixes_it();
  }
  SECTION("a --config-dir that takes the place of setup's") {
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--config-dir=/etc/theirs");
    expect({"kubelet-bypasses", "kubelet-serialises", "kubelet-rate-limits", "setup-outdated"}, 1,
           "has changed since setup");
    setup_fixes_it();
  }
  SECTION("pulld is down") {
    node.alter_daemon = [](auto& daemon) { daemon.error = "refused\x1b[2J"; };
    expect({"pulld-down"}, 1, "does not answer: refused\\");
  }
  SECTION("pulld has not read its files again") {
    node.alter_daemon = [running = node.pulld()](auto& daemon) { daemon.settings = running; };
    expect({}, 0, "Nothing is wrong");
    node.append("/etc/pulld/config.yaml", "maxSlowPulls: 7\n");
    expect({"pulld-outdated"}, 0, "systemctl reload pulld");
    node.append("/etc/pulld/config.yaml", "metricsBindAddress: ':10270'\n");
    expect({"pulld-outdated"}, 0, "systemctl restart pulld");
  }
  SECTION("the runtime is down") {
    node.alter_daemon = [](auto& daemon) { daemon.runtime_reachable = false; };
    expect({"runtime-unreachable"}, 1, "/run/containerd/containerd.sock");
  }
  SECTION("no progress data") {
    node.alter_daemon = [](auto& daemon) { daemon.progress_available = false; };
    expect({"no-progress-data"}, 0, "raise maxSlowPulls");
    node.alter_daemon = [](auto& daemon) {
      daemon.progress_available = false;
      daemon.no_progress_cause = "it is hidden";
      daemon.no_progress_fix = "show it";
    };
    expect({"no-progress-data"}, 0, "it is hidden\n    fix: show it");
    node.append("/etc/pulld/config.yaml", "progressSource: None\n");
    expect({"no-progress-data"}, 0, "set progressSource to Auto");
  }
  SECTION("the shared download limit") {
    node.containerd_version = "2.1.0";
    expect({"shared-download-limit"}, 0, "shares 3 downloads");
    setup_fixes_it();
  }
  SECTION("one unpack at a time") {
    node.containerd_version = "2.3.4";
    expect({"shared-download-limit", "unpack-limit"}, 0, "--tune-runtime");
    node.set_up({.tune_runtime = true, .restart_runtime = true});
    CHECK(findings(node).empty());
  }
  SECTION("no fast gzip") {
    node.remove("/usr/bin/unpigz");
    node.write("/usr/bin/igzip", "");
    expect({"slow-gzip"}, 0, "install pigz");
    node.containerd_version = "2.0.5";
    CHECK(findings(node).empty());
    node.remove("/usr/bin/igzip");
    expect({"slow-gzip"}, 0, "install isal");
  }
  SECTION("a registry that refuses a layer's parts") {
    node.alter_daemon = [](auto& daemon) { daemon.range_refused_by = "r.test"; };
    expect({"range-refused"}, 1, "since concurrent_layer_fetch_buffer is set");
  }
  SECTION("containerd's progress timeout") {
    node.containerd_version = "1.7.9";
    expect({"runtime-progress-timeout"}, 0, "after 1m, before pulld's 5m");
    node.append(containerd_config,
                "plugins.'io.containerd.grpc.v1.cri'.image_pull_progress_timeout = '0s'\n");
    CHECK(findings(node).empty());
  }
  SECTION("mirrors that were not rendered") {
    want_mirrors(node);
    expect({"mirrors", "mirrors", "mirrors"}, 1, hub_hosts + " lacks them");
    setup_fixes_it();
  }
  SECTION("files that cannot be read") {
    node.write(containerd_config, "[");
    expect({"runtime-config"}, 1, containerd_config + ":1");
    node.write("/var/lib/kubelet/config.yaml", "serializeImagePulls: [");
    node.write(pulld_drop_in, "a: b");
    expect({"pulld-config", "kubelet-config"}, 1, "/var/lib/kubelet/config.yaml:");
  }
}

TEST_CASE("doctor knows that a private /var/tmp hides CRI-O's progress") {
  FakeNode node{"generic"};
  node.set_up({.restart_kubelet = true});
  node.write("/lib/systemd/system/pulld.service",
             read_file(source_dir() / "systemd/pulld.service"));
  CHECK(findings(node).empty());
  node.write("/etc/systemd/system/pulld.service.d/own.conf", "[Service]\nPrivateTmp=yes\n");
  CHECK(findings(node) == Words{"private-tmp"});
  node.write("/etc/crio/crio.conf.d/10.conf", "[crio.image]\nbig_files_temporary_dir = '/big'\n");
  CHECK(findings(node).empty());
}

TEST_CASE("doctor knows CRI-O's progress timeout") {
  FakeNode node{"generic"};
  node.set_up({.restart_kubelet = true});
  node.write("/etc/crio/crio.conf.d/10.conf", "[crio.image]\npull_progress_timeout = '10s'\n");
  CHECK_THAT(node.doctor().out, contains("CRI-O's pull_progress_timeout"));
}

}  // namespace
}  // namespace pulld::test

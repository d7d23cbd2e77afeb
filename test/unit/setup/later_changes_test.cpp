// A node goes on changing after setup, and loses none of those changes.

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "unit/setup/kubelet_helpers.hpp"

namespace pulld::test {
namespace {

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

}  // namespace
}  // namespace pulld::test

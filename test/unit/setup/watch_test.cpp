// How setup, undo and doctor treat pulld-watch.

#include <algorithm>

#include "setup/unit_file.hpp"
#include "setup/watch_files.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"

namespace pulld::test {
namespace {

using setup::watch_drop_in;
using setup::watch_unit;
using Words = std::vector<std::string>;

const std::string kubelet_override = "/etc/systemd/system/kubelet.service.d/override.conf";
const std::string wanting_drop_in = "/etc/systemd/system/kubelet.service.d/zz-pulld-watch.conf";
const std::string may_be_visible = "an image fetched ahead may be visible to all pods";

setup::Service service_of(const FakeNode& node, const std::string& unit) {
  return setup::read_service(Tree{node.path("/")}, unit).value_or(setup::Service{});
}

// What the shipped unit passes to pulld-watch after the endpoint.
Words flags_of(const FakeNode& node) {
  const Words command = service_of(node, watch_unit).command;
  REQUIRE(command.size() > 1);
  CHECK(command[1] == "--endpoint=" + pulld_endpoint);
  return {command.begin() + 2, command.end()};
}

TEST_CASE("each flavour gives pulld-watch the kubelet's credentials, before the node has joined") {
  const auto [flavour, unit, flags] = GENERATE(table<std::string, std::string, Words>({
      {"kubeadm", "kubelet.service", Words{"--kubeconfig=/etc/kubernetes/kubelet.conf"}},
      {"aks", "kubelet.service", Words{"--kubeconfig=/var/lib/kubelet/kubeconfig"}},
      {"nodeadm", "kubelet.service",
       Words{"--kubeconfig=/var/lib/kubelet/kubeconfig",
             "--image-credential-provider-config=/etc/eks/image-credential-provider/config.json",
             "--image-credential-provider-bin-dir=/etc/eks/image-credential-provider"}},
      {"k3s", "k3s-agent.service",
       Words{"--kubeconfig=/var/lib/rancher/k3s/agent/kubelet.kubeconfig"}},
      {"rke2", "rke2-agent.service",
       Words{"--kubeconfig=/var/lib/rancher/rke2/agent/kubelet.kubeconfig"}},
  }));
  FakeNode node{flavour};
  node.live = GENERATE(true, false);
  node.set_up();
  CHECK(flags_of(node) == flags);
  CHECK(std::ranges::count(service_of(node, unit).wants, watch_unit) == 1);
  CHECK(std::ranges::count(service_of(node, unit).after, watch_unit) == 0);
  CHECK(node.runs.contains(watch_unit) == node.live);
}

TEST_CASE("the kubelet's own flags beat what its flavour implies") {
  FakeNode node{"nodeadm"};
  node.append("/etc/eks/kubelet/environment",
              " --kubeconfig /k --hostname-override=I-0ABC --root-dir=/data "
              "--image-credential-provider-config=/c --image_credential_provider_bin_dir /b");
  node.set_up();
  CHECK(flags_of(node) == Words{"--node-name=i-0abc", "--kubeconfig=/k", "--root-dir=/data",
                                "--image-credential-provider-config=/c",
                                "--image-credential-provider-bin-dir=/b"});
}

TEST_CASE("a node name that only systemd can expand is left to pulld-watch") {
  FakeNode node;
  node.write(kubelet_override, "Environment=KUBELET_CONFIG_ARGS=--hostname-override=%H\n");
  node.set_up();
  CHECK(flags_of(node) == Words{"--kubeconfig=/etc/kubernetes/kubelet.conf"});
}

TEST_CASE("k3s has credential providers only if their config and their folder are both there") {
  FakeNode node{"k3s"};
  node.append("/etc/rancher/k3s/config.yaml", "image-credential-provider-config: /etc/p.yaml\n");
  node.write("/etc/p.yaml", "");
  node.set_up();
  CHECK(flags_of(node).size() == 1);
  node.write("/var/lib/rancher/credentialprovider/bin/ecr", "");
  node.set_up();
  CHECK(flags_of(node) ==
        Words{"--kubeconfig=/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
              "--image-credential-provider-config=/etc/p.yaml",
              "--image-credential-provider-bin-dir=/var/lib/rancher/credentialprovider/bin"});
}

TEST_CASE("a path with awkward characters stays one word of one line") {
  FakeNode node{"k3s"};
  node.write("/etc/rancher/k3s/config.yaml", R"(kubelet-arg: ["root-dir=/a b/$X%n\"\nUser=x"])");
  node.set_up();
  CHECK_THAT(node.read(watch_drop_in), contains(R"( \"--root-dir=/a b/$X%%n\\\"\nUser=x\"")"));
}

TEST_CASE("pulld-watch gets the kubelet's environment, and no report shows its values") {
  FakeNode node;
  node.write("/etc/default/kubelet", "AWS_SECRET_ACCESS_KEY=sesame\n");
  node.write(kubelet_override, "Environment=HTTPS_PROXY=http://me:hunter2@proxy 'NOTE=a \"b\"'\n");
  std::string shown = node.set_up({.dry_run = true});
  shown += node.set_up({.common = {.json = true}});
  CHECK_THAT(shown, contains("+Environment=HTTPS_PROXY=[hidden]\n") && !contains("hunter2") &&
                        contains("--kubeconfig=/etc/kubernetes/kubelet.conf"));
  CHECK_THAT(node.read(watch_drop_in),
             !contains("sesame") && !contains("_ARGS") && !contains("User=") && !contains("HOME"));
  setup::Service watch = service_of(node, watch_unit);
  CHECK(watch.variables["HTTPS_PROXY"] == "http://me:hunter2@proxy");
  CHECK(std::filesystem::status(node.path(watch_drop_in)).permissions() ==
        std::filesystem::perms{0600});
  CHECK(watch.variables["NOTE"] == "a \"b\"");
  CHECK(watch.variables["AWS_SECRET_ACCESS_KEY"] == "sesame");

  node.append(kubelet_override, "User=root\nWorkingDirectory=/var/lib/kubelet\n");
  node.set_up();
  watch = service_of(node, watch_unit);
  CHECK(watch.user == "root");
  CHECK(watch.working_directory == "/var/lib/kubelet");
  CHECK_THAT(node.set_up({.dry_run = true, .undo = true}), !contains("hunter2"));
}

TEST_CASE("pulld-watch starts with a kubelet that does not run yet, after the same units") {
  FakeNode node;
  node.write(kubelet_override, "[Unit]\nAfter=cloud-final.service\n");
  node.runs.erase("kubelet.service");
  node.set_up();
  CHECK_FALSE(node.runs.contains(watch_unit));
  CHECK(std::ranges::count(service_of(node, watch_unit).after, "cloud-final.service") == 1);
  CHECK(std::ranges::count(findings(node), "watch-down") == 0);
}

TEST_CASE("a standalone kubelet gets no pulld-watch, and is told so") {
  FakeNode node{"generic"};
  CHECK_THAT(node.set_up({.restart_kubelet = true}), contains("pulld-watch stays off"));
  CHECK_FALSE(node.has(watch_drop_in));
  CHECK_FALSE(node.runs.contains(watch_unit));
  CHECK(findings(node).empty());
}

TEST_CASE("--no-watch-pods stops pulld-watch, and lasts until --watch-pods") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  const auto with_watch = node.snapshot();
  node.set_up({.watch_pods = false});
  node.set_up();
  CHECK_FALSE(node.has(watch_drop_in));
  CHECK_FALSE(node.has(wanting_drop_in));
  CHECK_FALSE(node.runs.contains(watch_unit));
  CHECK(findings(node).empty());

  node.set_up({.watch_pods = true});
  CHECK(node.snapshot() == with_watch);
  CHECK(node.runs.contains(watch_unit));
}

TEST_CASE("a node that the previous release set up gains pulld-watch with no restart, or undoes") {
  FakeNode node;
  const auto stock = node.snapshot();
  node.set_up({.watch_pods = false, .restart_kubelet = true});
  const std::string journal = "/var/lib/pulld-setup/journal.json";
  const std::string new_key = ",\n  \"watchPods\": false";
  std::string old_journal = node.read(journal);
  node.write(journal, old_journal.erase(old_journal.find(new_key), new_key.size()));
  CHECK_THAT(old_journal, contains("\"version\": 1\n") && !contains("watch"));
  CHECK(findings(node) == Words{"watch-off"});

  if (GENERATE(true, false)) {
    CHECK_THAT(node.set_up({.restart_kubelet = true}), contains("created " + wanting_drop_in));
    CHECK(node.runs["kubelet.service"] == 2);
    CHECK(findings(node).empty());
  }
  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("a pulld-watch that does not start leaves the hand-over whole") {
  FakeNode node;
  node.failing_call = "start pulld-watch.service";
  CHECK_THAT(node.set_up({.restart_kubelet = true}),
             contains("pulld-watch did not start") && contains("Job failed"));
  CHECK(node.runs["kubelet.service"] == 2);
  CHECK(findings(node) == Words{"watch-down"});
  CHECK(node.doctor().status == 0);
}

TEST_CASE("undo stops pulld-watch, and leaves the kubelet alone until no pull is private") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  int private_pulls = 3;
  node.alter_daemon = [&](setup::DaemonReport& daemon) {
    if (private_pulls == 0) return;
    CHECK_FALSE(node.runs.contains(watch_unit));
    CHECK_FALSE(node.has(wanting_drop_in));
    CHECK(node.has(kubelet_drop_in));
    daemon.private_pulls = --private_pulls;
  };
  CHECK_THAT(node.set_up({.restart_kubelet = true, .undo = true}), !contains(may_be_visible));
  CHECK(private_pulls == 0);
  CHECK(node.runs["kubelet.service"] == 3);
}

TEST_CASE("undo goes on if pulld cannot confirm that, and says so") {
  FakeNode node;
  const auto stock = node.snapshot();
  const bool watched = GENERATE(true, false);
  node.set_up({.watch_pods = watched, .restart_kubelet = true});
  const auto undo_warns = [&] {
    const std::string said = node.set_up({.restart_kubelet = true, .undo = true});
    return (contains(may_be_visible) && contains("pulld/image")).match(said);
  };

  SECTION("a private pull goes on") {
    node.alter_daemon = [](auto& daemon) { daemon.private_pulls = 1; };
    CHECK(undo_warns());
  }
  SECTION("pulld does not reach the runtime") {
    node.alter_daemon = [](auto& daemon) { daemon.runtime_reachable = false; };
    CHECK(undo_warns() == watched);
  }
  SECTION("pulld was killed, and its socket is closed") {
    node.alter_daemon = [](auto& daemon) { daemon.error = "refused"; };
    node.pulld_properties = "ExecMainCode=2\nExecMainStatus=9\nActiveState=inactive\n";
    CHECK(undo_warns() == watched);
  }
  SECTION("pulld was stopped cleanly, which is enough") {
    node.alter_daemon = [](auto& daemon) { daemon.error = "refused"; };
    node.pulld_properties = "ExecMainCode=1\nExecMainStatus=0\nActiveState=inactive\n";
    CHECK_FALSE(undo_warns());
  }
  CHECK(node.snapshot() == stock);
  CHECK(node.runs["kubelet.service"] == 3);
}

TEST_CASE("an undo that is cut off before it stops pulld-watch stops it the next time") {
  struct PowerCut {};
  FakeNode node;
  node.set_up();
  node.before_systemctl = [](const std::string&) { throw PowerCut{}; };
  CHECK_THROWS_AS(node.undo(), PowerCut);
  node.before_systemctl = nullptr;
  REQUIRE(node.runs.contains(watch_unit));
  node.undo();
  CHECK_FALSE(node.runs.contains(watch_unit));
}

TEST_CASE("doctor warns of each way in which pulld-watch is of no use") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  const auto expect = [&](const Words& checks, const std::string& text) {
    CHECK(findings(node) == checks);
    CHECK(node.doctor().status == 0);
    CHECK_THAT(node.doctor().out, contains(text));
  };

  SECTION("it is not installed") {
    node.remove("/lib/systemd/system/pulld-watch.service");
    expect({"watch-off"}, "not installed");
  }
  SECTION("it is not connected") {
    node.alter_daemon = [](auto& daemon) { daemon.watch_connected = false; };
    expect({"watch-disconnected"}, "journalctl -u pulld-watch");
  }
  SECTION("it does not see the API server") {
    node.alter_daemon = [](auto& daemon) { daemon.watch_problem = "401\x1b[2J"; };
    expect({"watch-api-server"}, "does not see the API server: 401\\");
  }
  SECTION("joining gave the kubelet another name") {
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--hostname-override=new");
    expect({"watch-outdated"}, "fix: pullctl setup\n");
    node.set_up();
    CHECK(node.runs[watch_unit] == 2);
    CHECK(findings(node).empty());
  }
  SECTION("the runtime cannot keep an image private") {
    node.alter_daemon = [](auto& daemon) { daemon.can_keep_private = false; };
    expect({}, "note: an image that needs a pod's pull secret is not fetched ahead");
  }
}

}  // namespace
}  // namespace pulld::test

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "pulld/config/yaml.hpp"
#include "setup/edits.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

const std::string crictl = "/etc/crictl.yaml";

TEST_CASE("--dry-run shows a diff and touches nothing") {
  FakeNode node;
  node.write(crictl, "timeout: 5\nimage-endpoint: unix:///old.sock\ndebug: false\n");
  const auto stock = node.snapshot();
  const std::string shown = node.set_up({.restart_kubelet = true, .dry_run = true});
  CHECK_THAT(shown, contains("--- /dev/null\n+++ " + kubelet_drop_in + "\n@@ -0,0 +1,7 @@\n"));
  CHECK_THAT(shown, contains("@@ -2,1 +2,2 @@\n-image-endpoint: unix:///old.sock\n"));
  CHECK_THAT(shown, !contains("timeout"));
  CHECK(node.snapshot() == stock);
  CHECK(node.systemctl_calls.empty());

  node.set_up();
  const auto set_up = node.snapshot();
  CHECK_THAT(node.set_up({.dry_run = true, .undo = true}),
             contains("--- " + kubelet_drop_in + "\n+++ /dev/null\n"));
  CHECK(node.snapshot() == set_up);
}

TEST_CASE("a diff has a hunk for each change") {
  CHECK(setup::diff("/f", "a\nb\nc\nd", "a\nx\nb\nc\ne\n") ==
        "--- /f\n+++ /f\n@@ -1,0 +2,1 @@\n+x\n"
        "@@ -4,1 +5,1 @@\n-d\n\\ No newline at end of file\n+e\n");
}

TEST_CASE("-o json reports the changes and what is left to restart") {
  FakeNode node;
  const auto parsed = config::yaml::parse(node.set_up({.common = {.json = true}}), "");
  const config::yaml::Node& report = parsed.documents.at(0);
  CHECK(report.text_of("flavour") == "kubeadm");
  CHECK(report.find("changes")->items.at(0).text_of("path") == pulld_drop_in);
  CHECK(report.find("changes")->items.at(0).text_of("action") == "created");
  CHECK(report.find("restartNeeded")->items.at(0).text == "kubelet.service");
}

TEST_CASE("undo restores bytes, mode and owner, through a link") {
  FakeNode node;
  node.write("/srv/crictl.yaml", GENERATE("# caf\xc3\xa9\r\ntimeout: 5", "", "image-endpoint: a"));
  fs::permissions(node.path("/srv/crictl.yaml"), fs::perms{0640});
  if (::geteuid() == 0) REQUIRE(::chown(node.path("/srv/crictl.yaml").c_str(), 12, 34) == 0);
  fs::create_symlink("/srv/crictl.yaml", node.path(crictl));
  node.write(kubelet_drop_in, kubelet_yaml("# not UTF-8: \xff\x80\n"));
  const auto stock = node.snapshot();

  node.set_up();
  CHECK_THAT(node.read("/srv/crictl.yaml"), contains(pulld_endpoint));
  node.undo();
  CHECK(node.snapshot() == stock);
  CHECK_THAT(node.undo(), contains("No file needs a change."));
  CHECK(node.snapshot() == stock);
}

TEST_CASE("a crictl.yaml that takes no further line is left alone") {
  FakeNode node;
  node.write(crictl, R"({"timeout": 5, "image-endpoint": "a"})");
  CHECK_THAT(node.set_up(), contains("crictl bypasses pulld"));
  CHECK(node.read(crictl) == R"({"timeout": 5, "image-endpoint": "a"})");
}

TEST_CASE("links do not lead out of --root") {
  const TempDir outside;
  FakeNode node;
  node.live = false;
  const std::string escape = GENERATE("", "../../../../../../../..");
  fs::create_symlink(escape + outside.path().string(), node.path("/etc/kubernetes"));
  node.set_up();
  CHECK(fs::is_empty(outside.path()));
  CHECK(node.has(outside.path().string() + "/pulld.conf.d/99-pulld.conf"));

  fs::remove(node.path(crictl));
  fs::create_symlink("crictl.yaml", node.path(crictl));
  CHECK_THAT(node.setup().err, contains("too many symbolic links"));
}

TEST_CASE("edits made since setup are not lost") {
  FakeNode node;
  node.write(crictl, "image-endpoint: unix:///old.sock\n");
  node.set_up();

  SECTION("a line added to someone else's file stays there") {
    node.append(crictl, "timeout: 9\n");
    if (GENERATE(false, true)) node.set_up();
    node.undo();
    CHECK(node.read(crictl) == "image-endpoint: unix:///old.sock\ntimeout: 9\n");
    CHECK_FALSE(node.has("/var/lib/pulld-setup"));
  }
  SECTION("an edit of setup's marked line stays, in place of the line that setup replaced") {
    const std::string mark = GENERATE("  # added by pullctl setup", "");
    node.write(crictl,
               "# replaced by pullctl setup: image-endpoint: unix:///old.sock\n"
               "image-endpoint: unix:///new.sock" +
                   mark + '\n');
    if (GENERATE(false, true)) node.set_up();
    node.undo();
    CHECK(node.read(crictl) == "image-endpoint: unix:///new.sock\n");
  }
  SECTION("a file that was replaced stays replaced") {
    node.write(crictl, "timeout: 9\n");
    node.undo();
    CHECK(node.read(crictl) == "timeout: 9\n");
  }
  SECTION("a file that still points at pulld without setup's marks is kept as a copy") {
    node.write(crictl, "image-endpoint: " + pulld_endpoint + "\ntimeout: 9\n");
    CHECK_THAT(node.undo(), contains("/var/lib/pulld-setup/crictl.yaml.edited-1"));
    CHECK(node.read(crictl) == "image-endpoint: unix:///old.sock\n");
    CHECK_THAT(node.read("/var/lib/pulld-setup/crictl.yaml.edited-1"), contains("timeout: 9"));
  }
  SECTION("each edit of setup's own file is kept as a copy") {
    node.append(kubelet_drop_in, "maxPods: 1\n");
    CHECK_THAT(node.set_up(), contains("99-pulld.conf.edited-1"));
    node.append(kubelet_drop_in, "maxPods: 2\n");
    CHECK_THAT(node.undo(), contains("99-pulld.conf.edited-2"));
    CHECK_FALSE(node.has(kubelet_drop_in));
    CHECK_THAT(node.read("/var/lib/pulld-setup/99-pulld.conf.edited-1"), contains("maxPods: 1"));
    CHECK_THAT(node.read("/var/lib/pulld-setup/99-pulld.conf.edited-2"), contains("maxPods: 2"));
  }
  SECTION("so is one that lost its header") {
    node.write(kubelet_drop_in, kubelet_yaml("imageServiceEndpoint: " + pulld_endpoint));
    CHECK_THAT(node.undo(), contains("99-pulld.conf.edited-1"));
    CHECK_FALSE(node.has(kubelet_drop_in));
  }
  SECTION("a folder that setup made stays while it holds someone else's file") {
    node.write("/etc/pulld/config.d/50-site.yaml", pulld_yaml(""));
    node.undo();
    CHECK(node.has("/etc/pulld/config.d/50-site.yaml"));
  }
}

TEST_CASE("an edited marked line keeps the table that setup opened for it") {
  const std::string marked =
      setup::marked_edit("x = 1\n", 1, 0, {"[t]", "a = 1", "b = 2", "[u]", "c = 3"});
  const auto is_own = [](std::string_view line) { return !line.starts_with("b"); };
  CHECK(setup::without_marked_edits(marked, is_own) == "x = 1\n[t]\nb = 2\n");
}

TEST_CASE("a run that is cut off can be repeated or undone") {
  struct PowerCut {};  // Not a std::exception, so nothing in setup tidies up after it.
  FakeNode node;
  node.write(crictl, "timeout: 5\n");
  const auto stock = node.snapshot();
  node.set_up();
  const auto set_up = node.snapshot();

  const auto [in_undo, call] =
      GENERATE(std::pair{false, "start pulld.socket"}, std::pair{false, "daemon-reload"},
               std::pair{true, "daemon-reload"});
  if (!in_undo) node.undo();
  node.before_systemctl = [&node, undoes = in_undo,
                           at = std::string{call}](const std::string& now) {
    // Undo also reloads for pulld-watch, before it comes to the kubelet's files.
    if (now == at && !(undoes && node.has(kubelet_drop_in))) throw PowerCut{};
  };
  CHECK_THROWS_AS(node.setup({.undo = in_undo}), PowerCut);
  node.before_systemctl = nullptr;
  // The unit that systemd has loaded may still name this folder.
  if (in_undo) CHECK(node.has("/etc/kubernetes/pulld.conf.d"));

  if (GENERATE(false, true)) {
    node.set_up();
    CHECK(node.snapshot() == set_up);
  }
  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("the kubelet is not touched unless pulld answers and reaches the runtime") {
  using Case = std::pair<void (*)(setup::DaemonReport&), std::string>;
  const auto [alter, cause] = GENERATE(
      Case{[](auto& daemon) { daemon.error = "refused"; }, "pulld does not answer: refused"},
      Case{[](auto& daemon) { daemon.runtime_reachable = false; }, "cannot reach the runtime"},
      Case{[](auto& daemon) { daemon.runtime_socket = "/other.sock"; }, "at /other.sock, not"});
  FakeNode node;
  node.alter_daemon = alter;
  const auto stock = node.snapshot();
  const Output output = node.setup({.restart_kubelet = true});
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains(cause));
  CHECK(node.snapshot() == stock);
  CHECK(node.runs["kubelet.service"] == 1);
}

TEST_CASE("units restart only when asked to, and only if they run on old files") {
  FakeNode node;
  node.containerd_version = "2.1.0";
  CHECK_THAT(node.set_up({.lift_download_limit = true}),
             contains("Next: pullctl setup --restart-kubelet"));
  CHECK(node.systemctl_calls == Words{"start pulld.socket", "restart pulld.service",
                                      "daemon-reload", "daemon-reload",
                                      "start pulld-watch.service"});

  node.systemctl_calls.clear();
  node.set_up({.restart_kubelet = true, .restart_runtime = true});
  CHECK(node.systemctl_calls == Words{"start pulld.socket", "reload-or-restart pulld.service",
                                      "daemon-reload", "restart containerd.service",
                                      "restart kubelet.service", "start pulld-watch.service"});

  // As when the package is removed after an undo.
  node.undo();
  const bool restarted_by_hand = GENERATE(false, true);
  if (restarted_by_hand) node.start("kubelet.service");
  node.set_up({.restart_kubelet = true, .undo = true});
  CHECK(node.runs["kubelet.service"] == 3);
  CHECK(node.runs["containerd.service"] == 2);
}

TEST_CASE("a kubelet that is stopped stays stopped, and an image has nothing to restart") {
  FakeNode node;
  node.runs.clear();
  node.set_up({.restart_kubelet = true});
  CHECK_FALSE(node.runs.contains("kubelet.service"));
  node.live = false;
  CHECK_THAT(node.setup({.restart_kubelet = true}).err, contains("systemd does not run"));
}

TEST_CASE("undo works on a node whose configuration is broken, and on one with no kubelet") {
  FakeNode node;
  node.set_up({.restart_kubelet = true});
  node.write(GENERATE("/var/lib/kubelet/config.yaml", "/etc/pulld/config.yaml"), "[");
  node.set_up({.restart_kubelet = true, .undo = true});
  CHECK_FALSE(node.has(flags_drop_in));
  CHECK(node.runs["kubelet.service"] == 3);
  node.remove("/usr/lib/systemd");
  CHECK(node.setup({.undo = true}).status == 0);
}

TEST_CASE("another user is told to run as root, and nothing else") {
  FakeNode node;
  fs::permissions(node.path("/"), fs::perms{0755});
  fs::permissions(node.path("/etc"), fs::perms{0555});
  const uid_t user = ::geteuid();
  constexpr uid_t nobody = 65534;
  REQUIRE(::seteuid(user == 0 ? nobody : user) == 0);
  const Output setup = node.setup();
  const Output doctor = node.doctor();
  REQUIRE(::seteuid(user) == 0);
  fs::permissions(node.path("/etc"), fs::perms{0755});
  CAPTURE(setup.out);
  CHECK(setup.out.empty());
  CHECK_THAT(setup.err, contains("run as root"));
  CHECK(doctor.status == 1);
  CHECK_THAT(doctor.out, contains("run as root") && !contains("systemctl"));
}

TEST_CASE("two runs do not overlap") {
  FakeNode node;
  std::string second;
  node.before_systemctl = [&](const std::string&) { second = node.setup().err; };
  node.set_up();
  CHECK_THAT(second, contains("another `pullctl setup` is running"));
}

TEST_CASE("run_program gives the status and both outputs") {
  const auto result = setup::run_program({"sh", "-c", "echo out; echo err >&2; exit 3"});
  CHECK(result.status == 3);
  CHECK(result.output == "out\nerr\n");
  CHECK(setup::run_program({"no-such-program"}).status == 127);
}

}  // namespace
}  // namespace pulld::test

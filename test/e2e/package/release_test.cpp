// What 0.1.0 left on a node, and the packages of a whole release. The cases with a tag take too
// long for CI, and are hidden from it; scripts/test-packages runs them.

#include <cstdlib>

#include "e2e/package/rig.hpp"
#include "pulld/base/version.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

const Path config_file = "/etc/pulld/config.yaml";

Path written_by_0_1_0() {
  return source_dir() / "test/e2e/package/written-by-0.1.0";
}

// The commands for one kind of package, of 0.1.0 and of this release.
struct Commands {
  Words install_old;
  Words install_new;
  Words remove;
};

Commands prepare(const Debian& debian, const std::string& kind) {
  const char* old = std::getenv("PULLD_OLD_PACKAGES");
  REQUIRE(old != nullptr);
  if (kind == "tarball") {
    return {{debian.unpack(package_in(old, ".tar.gz"), "/root/old")},
            {debian.unpack(native_tarball())},
            {"/opt/pulld/uninstall"}};
  }
  debian.install_downloads("dependencies");
  debian.install_downloads("old-dependencies");
  const auto install = [&](const Path& deb) {
    return Words{"apt-get", "install", "--yes", "--allow-downgrades", debian.copy_in(deb)};
  };
  return {install(package_in(old, ".deb")),
          install(native_deb()),
          {"apt-get", "remove", "--yes", "pulld"}};
}

void check_version(const Debian& debian, std::string_view wanted) {
  const std::string text = debian.must({"pullctl", "version", "-o", "json"});
  CHECK_THAT(text, contains("\"pulld\": \"" + std::string{wanted} + '"'));
}

// All of /etc but the tarball's units, which are the package's and not setup's.
Snapshot settings_of(const Debian& debian) {
  Snapshot files = snapshot(debian.machine.host_path("/etc"));
  for (const char* unit : {"pulld.socket", "pulld.service", "pulld-watch.service"}) {
    files.erase(std::string{"systemd/system/"} + unit);
  }
  return files;
}

void check_resumed(Debian& debian, const std::string& name) {
  Registry& registry = debian.backend.registry;
  debian.backend.node.collect_garbage();
  registry.open_gate(name);
  debian.must({"pullctl", "pull", registry.reference(name)});
  CHECK(debian.backend.has(registry.reference(name)));
  // What was in buffers is lost. Starting again would cost three times as much.
  CHECK(registry.traffic(name).layer_bytes <= registry.image(name).payload_bytes + 4 * mebibyte);
  CHECK(eventually([&] { return debian.backend.node.leases().empty(); }));
}

TEST_CASE("the files that the setup of 0.1.0 wrote are undone to the byte") {
  const std::string node = GENERATE("kubeadm", "k3s", "crio");
  const bool sets_up_again = GENERATE(false, true);
  CAPTURE(node, sets_up_again);
  const TempDir root;
  const TempDir stock;
  fs::copy(written_by_0_1_0() / node / "set-up", root.path(), fs::copy_options::recursive);
  fs::copy(written_by_0_1_0() / node / "stock", stock.path(), fs::copy_options::recursive);
  const auto settings = [&] {
    return must_run({built_program("pulld"), "--check-config", "--config",
                     root / "etc/pulld/config.yaml", "--config-dir", root / "etc/pulld/config.d"});
  };
  const std::map<std::string, std::string> modes{
      {"kubeadm", "auto"}, {"k3s", "true"}, {"crio", "true"}};

  if (sets_up_again) must_run({built_program("pullctl"), "setup", "--root", root.path()});
  CHECK_THAT(settings(), contains("serializeImagePulls: " + modes.at(node) + '\n'));
  must_run({built_program("pullctl"), "setup", "--undo", "--root", root.path()});
  CHECK_THAT(differences(snapshot(stock.path()), snapshot(root.path())),
             Catch::Matchers::Equals(Words{}));
}

TEST_CASE("the last good copy that 0.1.0 saved means what its config file did") {
  const auto settings_in = [](const char* file) {
    // The status is that of a check which came later, and stops no start.
    return run({.argv = {built_program("pulld"), "--check-config", "--config",
                         written_by_0_1_0() / file}})
        .out;
  };
  CHECK_THAT(settings_in("config.yaml"), contains("maxParallelImagePulls: 7\n"));
  CHECK(settings_in("last-good-config.yaml") == settings_in("config.yaml"));
}

// If it changed, dpkg would stop an upgrade to ask about every edited copy.
TEST_CASE("the packages' config file is the one that 0.1.0 had") {
  CHECK(read_file(source_dir() / "deploy/config.yaml") ==
        read_file(written_by_0_1_0() / "shipped-config.yaml"));
}

TEST_CASE("a node that 0.1.0 set up is upgraded, and undo restores every byte", "[.upgrade]") {
  if (!have_debian("the upgrade")) return left_out();
  const std::string kind = GENERATE(".deb", "tarball");
  const bool sets_up_again = GENERATE(false, true);
  CAPTURE(kind, sets_up_again);
  Debian debian;
  const Commands commands = prepare(debian, kind);
  debian.machine.write(
      "/etc/crictl.yaml",
      "# f\xc3\xbcr alle\r\nimage-endpoint: unix:///run/containerd/containerd.sock");
  fs::permissions(debian.machine.host_path("/etc/crictl.yaml"), fs::perms{0640});
  debian.must(commands.install_old);
  check_version(debian, "0.1.0");
  const std::string config = debian.read(config_file) + "maxSlowPulls: 7\n";
  debian.machine.write(config_file, config);
  const Snapshot stock = settings_of(debian);

  debian.must({"pullctl", "setup", "--mode", "parallel", "--metrics-address", "127.0.0.1:10271",
               "--restart-kubelet"});
  debian.pull_halfway("app");
  const std::set<std::string> leases = debian.backend.node.leases();
  REQUIRE(leases.size() == 1);
  const std::string kubelet = debian.run_of("kubelet.service");
  const auto check_settings = [&] {
    CHECK_THAT(debian.must({"pullctl", "config"}),
               contains("maxSlowPulls: 7\n") && contains("serializeImagePulls: false\n") &&
                   contains("registryPullQPS: 2\n") && contains("127.0.0.1:10271"));
  };

  // With its file broken, the new pulld has only the copy that the old one saved.
  debian.machine.write(config_file, config + "maxSlowPuls: 8\n");
  debian.must(commands.install_new);
  check_version(debian, version());
  CHECK_THAT(debian.machine.property("pulld.service", "StatusText"), contains("last good"));
  check_settings();
  debian.machine.write(config_file, config);
  debian.must({"systemctl", "reload", "pulld"});
  CHECK_THAT(debian.machine.property("pulld.service", "StatusText"), !contains("last good"));
  check_settings();

  CHECK(debian.run_of("kubelet.service") == kubelet);
  CHECK(debian.kubelet_uses_pulld());
  CHECK(debian.backend.node.leases() == leases);
  check_resumed(debian, "app");
  debian.must({"pullctl", "doctor"});

  if (sets_up_again) {
    debian.must({"pullctl", "setup", "--restart-kubelet"});
    check_settings();
    CHECK(debian.kubelet_uses_pulld());
    CHECK(debian.machine.property("pulld-watch.service", "ActiveState") == "active");
    debian.must({"pullctl", "doctor"});
    debian.check_pull();
  }

  debian.must({"pullctl", "setup", "--undo", "--restart-kubelet"});
  CHECK_THAT(differences(stock, settings_of(debian)), Catch::Matchers::Equals(Words{}));
  CHECK_FALSE(debian.has("/var/lib/pulld-setup"));
  debian.must(commands.remove);
  debian.check_removed();
}

TEST_CASE("a node goes back to 0.1.0 as the manual says, and forward again", "[.upgrade]") {
  if (!have_debian("the downgrade")) return left_out();
  const std::string kind = GENERATE(".deb", "tarball");
  CAPTURE(kind);
  Debian debian;
  const Commands commands = prepare(debian, kind);
  debian.must(commands.install_new);
  const Snapshot stock = settings_of(debian);
  debian.check_pull();
  debian.pull_halfway("app").cancel();
  debian.must({"pullctl", "setup", "--mode", "observe", "--restart-kubelet"});
  REQUIRE_FALSE(debian.backend.node.leases().empty());

  if (kind == "tarball") {
    debian.must(commands.remove);
  } else {
    INFO("a downgrade stops if setup cannot be undone");
    debian.machine.write("/etc/k.yaml", "imageServiceEndpoint: unix:///run/pulld/pulld.sock\n");
    CHECK(debian.machine.run(commands.install_old).status != 0);
    CHECK(debian.must({"dpkg-query", "--show", "--showformat=${Status} ${Version}", "pulld"}) ==
          "install ok installed " + std::string{version()});
    debian.must({"pullctl", "status"});
    debian.must({"rm", "/etc/k.yaml"});
    debian.must({"systemctl", "restart", "kubelet"});
  }
  debian.must(commands.install_old);
  check_version(debian, "0.1.0");
  CHECK(debian.kubelet_is_stock());
  CHECK_THAT(differences(stock, settings_of(debian)), Catch::Matchers::Equals(Words{}));
  CHECK(debian.machine.property("pulld-watch.service", "ActiveState") == "inactive");
  CHECK(debian.backend.node.leases().empty());
  debian.must({"pullctl", "setup", "--restart-kubelet"});
  debian.must({"pullctl", "doctor"});
  debian.check_pull();

  debian.must(commands.install_new);
  check_version(debian, version());
  CHECK(debian.kubelet_uses_pulld());
  // The tarball's uninstaller has deleted the history.
  CHECK(contains("image-1").match(debian.must({"pullctl", "history", "-o", "json"})) ==
        (kind == ".deb"));
}

TEST_CASE("a failed upgrade from the tarball of 0.1.0 goes back to it", "[.upgrade]") {
  if (!have_debian("the upgrade")) return left_out();
  Debian debian;
  const Commands commands = prepare(debian, "tarball");
  debian.must(commands.install_old);
  const Snapshot before = snapshot(debian.machine.host_path("/etc"));
  const Path unit = "/root/pulld/lib/systemd/system/pulld.service";
  debian.machine.write(unit, debian.read(unit) + "[Service]\nExecStartPre=/bin/false\n");
  CHECK_THAT(debian.machine.run(commands.install_new).err, contains("the previous one is back"));
  CHECK_THAT(differences(before, snapshot(debian.machine.host_path("/etc"))),
             Catch::Matchers::Equals(Words{}));
  check_version(debian, "0.1.0");
  debian.check_pull();
}

TEST_CASE("the programs of the arm64 installer image start", "[.arm64]") {
  if (!have_debian("arm64")) return left_out();
  const TempDir folder;
  const std::string unpack = R"sh(
cd "$1" && tar -xf "$2" && mkdir root
blob() { echo "blobs/sha256/${1#sha256:}"; }
index=$(jq -r '.manifests[0].digest' index.json)
image=$(jq -r '.manifests[] | select(.platform.architecture == "arm64").digest' "$(blob "$index")")
for layer in $(jq -r '.layers[].digest' "$(blob "$image")"); do tar -xf "$(blob "$layer")" -C root; done
)sh";
  must_run({"sh", "-ec", unpack, "sh", folder.path(), package(".oci.tar")});
  const auto inside = [&](const std::string& command) {
    return run({.argv = {"chroot", folder / "root", "/bin/sh", "-c", command}});
  };
  CHECK_THAT(inside("curl --version").out, contains("aarch64"));
  CHECK(inside("jq -n 1+1").out == "2\n");
  CHECK(inside("/opt/pulld/bin/pulld --version").out == "pulld " + std::string{version()} + '\n');
  CHECK_THAT(inside("pulld-installer").err, contains("usage: pulld-installer"));
}

TEST_CASE("each arm64 package is installed, pulls an image and is removed", "[.arm64]") {
  if (!have_debian("arm64")) return left_out();
  const std::string kind = GENERATE(".deb", ".rpm", "tarball");
  CAPTURE(kind);
  Debian debian;
  // qemu writes the code that it runs.
  debian.machine.write("/etc/systemd/system/pulld.service.d/qemu.conf",
                       "[Service]\nMemoryDenyWriteExecute=no\n");
  Words remove;
  if (kind == ".deb") {
    debian.must({"dpkg", "--add-architecture", "arm64"});
    debian.install_downloads("arm64-dependencies");
    debian.must({"dpkg", "--install", debian.copy_in(package("_arm64.deb"))});
    remove = {"dpkg", "--remove", "pulld:arm64"};
  } else if (kind == ".rpm") {
    debian.install_rpm(252);
    debian.must({"rpm", "--force-debian", "--ignorearch", "--install",
                 debian.copy_in(package(".aarch64.rpm"))});
    remove = {"rpm", "--force-debian", "--erase", "pulld"};
  } else {
    debian.must({debian.unpack(package("-aarch64.tar.gz"))});
    remove = {"/opt/pulld/uninstall"};
  }

  debian.must({"pullctl", "setup", "--restart-kubelet"});
  CHECK(debian.kubelet_uses_pulld());
  for (const char* unit : {"pulld.service", "pulld-watch.service"}) {
    const std::string process = "/proc/" + debian.machine.property(unit, "MainPID");
    CHECK_THAT(debian.must({"readlink", process + "/exe"}), contains("qemu-aarch64"));
  }
  debian.check_pull();
  debian.must(remove);
  debian.check_removed();
}

TEST_CASE("the arm64 programs and libraries fit the 64 KiB pages of RHEL 8", "[.arm64]") {
  const TempDir tree;
  unpack_tarball(package("-aarch64.tar.gz"), tree.path());
  CHECK(must_run({"sh", "-c",
                  "readelf --segments --wide $0/bin/* $0/lib/*.so* | "
                  "awk '$1 == \"LOAD\" { print $NF }' | sort -u",
                  tree.path()}) == "0x10000\n");
}

}  // namespace
}  // namespace pulld::test

// Each way to install pulld, from the packages that prepare.sh made.

#include "e2e/package/rig.hpp"
#include "pulld/base/version.hpp"
#include "support/node/isolate.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

constexpr auto slow = std::chrono::minutes{25};

const Path config_file = "/etc/pulld/config.yaml";
const Path service_file = "/etc/systemd/system/pulld.service";

void append(const Path& file, const std::string& text) {
  write_file(file, read_file(file) + text);
}

// Returns the installer of a build that differs from others by the file `build`.
std::string another_build(const Debian& debian, const std::string& name) {
  std::string install = debian.unpack(native_tarball(), "/root/" + name);
  debian.machine.write("/root/" + name + "/build", name);
  return install;
}

void check_installation(Debian& debian, const Words& install, const Words& upgrade) {
  const Machine& machine = debian.machine;
  debian.must(install);
  CHECK(machine.property("pulld.socket", "UnitFileState") == "enabled");
  CHECK(machine.property("pulld.service", "ActiveState") == "active");
  CHECK(machine.property("pulld-watch.service", "ActiveState") == "inactive");
  debian.check_pull();

  debian.must({"pullctl", "setup", "--restart-kubelet"});
  CHECK(debian.kubelet_uses_pulld());
  CHECK_THAT(machine.property("kubelet.service", "After"), contains("pulld.socket"));
  CHECK_THAT(debian.must({"pullctl", "config"}), contains("registryPullQPS: 2\n"));
  CHECK_THAT(debian.must({"pullctl", "doctor"}),
             !contains("other settings") && !contains("nothing is fetched ahead"));

  append(machine.host_path(config_file), "maxSlowPulls: 7\n");
  CHECK_THAT(debian.must({"pullctl", "doctor"}), contains("other settings than its files"));
  const Words untouched{debian.run_of("pulld.socket"), debian.run_of("kubelet.service")};
  const std::string service = debian.run_of("pulld.service");
  const std::string watch = debian.run_of("pulld-watch.service");
  const Call waiting = debian.pull_halfway("waiting");
  debian.must(upgrade);
  debian.backend.registry.open_gate("waiting");
  CHECK(waiting.wait().ok());
  CHECK(Words{debian.run_of("pulld.socket"), debian.run_of("kubelet.service")} == untouched);
  CHECK(debian.run_of("pulld.service") != service);
  CHECK(debian.run_of("pulld-watch.service") != watch);
  CHECK(machine.property("pulld-watch.service", "ActiveState") == "active");
  CHECK_THAT(debian.must({"pullctl", "config"}), contains("maxSlowPulls: 7\n"));
  debian.check_pull();
}

// A kubelet that points at pulld by a file that setup cannot take back keeps pulld installed.
void check_refused_removal(Debian& debian, const Words& remove) {
  debian.machine.write("/etc/k.yaml", "imageServiceEndpoint: unix:///run/pulld/pulld.sock\n");
  const Output refused = debian.machine.run(remove);
  CHECK(refused.status != 0);
  CHECK_THAT(refused.out + refused.err, contains("/etc/k.yaml") && contains("stays installed"));
  CHECK(debian.machine.property("pulld.socket", "UnitFileState") == "enabled");
  debian.check_pull();
  debian.machine.write("/etc/k.yaml", "");
  debian.must({"systemctl", "restart", "kubelet"});
}

void check_wrapper_keeps_pulld(Debian& debian, const Words& remove) {
  const Machine& machine = debian.machine;
  const Path drop_ins = "/etc/systemd/system/kubelet.service.d";
  machine.write("/root/start",
                "#!/bin/sh\nexec kubelet --image-service-endpoint=unix:///run/pulld/pulld.sock\n");
  fs::permissions(machine.host_path("/root/start"), fs::perms{0755});
  machine.write(drop_ins / "mine.conf", "[Service]\nExecStart=\nExecStart=/root/start\n");
  debian.must({"sh", "-c", "systemctl daemon-reload && systemctl restart kubelet"});
  const Output refused = machine.run(remove);
  CHECK(refused.status != 0);
  CHECK_THAT(refused.err, contains("/root/start"));
  CHECK(debian.kubelet_uses_pulld());
  fs::remove_all(machine.host_path(drop_ins));
  debian.must({"sh", "-c", "systemctl daemon-reload && systemctl restart kubelet"});
}

void check_removal(Debian& debian, const Words& remove) {
  debian.pull_halfway("abandoned").cancel();
  REQUIRE_FALSE(debian.backend.node.leases().empty());
  debian.must(remove);
  debian.check_removed();
}

void check_own_libraries(const Debian& debian, const std::string& bin, const std::string& lib) {
  for (const std::string program : {"pulld", "pulld-watch"}) {
    const std::string process = "/proc/" + debian.machine.property(program + ".service", "MainPID");
    CHECK(debian.must({"readlink", process + "/exe"}) == (Path{bin} / program).string() + '\n');
    CHECK(debian.must({"sh", "-c", "grep -o '/.*[.]so' $0/maps | xargs dirname | sort -u",
                       process}) == lib + '\n');
  }
}

TEST_CASE("lintian finds nothing in the .deb") {
  if (!have_packages("lintian")) return left_out();
  const Output output =
      run({.argv = {"lintian", "--allow-root", "--fail-on", "error,warning", native_deb()}}, slow);
  CAPTURE(output.out);
  CHECK(output.out.empty());
  CHECK(output.status == 0);
}

TEST_CASE("the .deb is installed, upgraded and removed on a fresh Debian") {
  if (!have_debian("the .deb")) return left_out();
  Debian debian;
  const std::string deb = debian.copy_in(native_deb());
  debian.install_downloads("dependencies");
  check_installation(debian, {"dpkg", "--install", deb}, {"dpkg", "--install", deb});
  CHECK(debian.has("/usr/share/man/man1/pullctl.1.gz"));
  CHECK(debian.has("/usr/share/man/man8/pulld.8.gz"));
  CHECK(debian.has("/usr/share/man/man8/pulld-watch.8.gz"));
  check_refused_removal(debian, {"dpkg", "--remove", "pulld"});

  // The files are stock again, but the running kubelet is not.
  debian.must({"pullctl", "setup", "--restart-kubelet"});
  debian.machine.run({"pullctl", "setup", "--undo"});
  CHECK_FALSE(debian.has("/etc/systemd/system/kubelet.service.d"));
  CHECK(debian.kubelet_uses_pulld());
  check_removal(debian, {"dpkg", "--remove", "pulld"});
  CHECK(debian.has(config_file));

  debian.must({"apt-get", "install", "--yes", deb});
  debian.must({"pullctl", "setup", "--mode", "auto", "--restart-kubelet"});
  CHECK(debian.kubelet_uses_pulld());
  debian.must({"apt-get", "remove", "--yes", "pulld"});
  debian.check_removed();
  debian.must({"dpkg", "--purge", "pulld"});
  CHECK_FALSE(debian.has("/etc/pulld"));
  CHECK_FALSE(debian.has("/etc/systemd/system/sockets.target.wants/pulld.socket"));
}

TEST_CASE("the .rpm is installed, upgraded and removed where only a shell and systemd are") {
  if (!have_debian("the .rpm")) return left_out();
  Debian debian;
  const std::string rpm = debian.copy_in(native_rpm());
  const Words install{"rpm", "--force-debian", "--install", rpm};
  const Words remove{"rpm", "--force-debian", "--erase", "pulld"};
  debian.install_rpm(219);
  CHECK_THAT(debian.machine.run(install).err, contains("systemd >= 239 is needed"));
  debian.install_rpm(239);
  debian.machine.write("/opt/pulld/uninstall", "");
  CHECK_THAT(debian.machine.run(install).err, contains("run /opt/pulld/uninstall first"));
  fs::remove_all(debian.machine.host_path("/opt/pulld"));
  // As on RHEL.
  debian.machine.write("/usr/lib/systemd/system-preset/99-default-disable.preset", "disable *\n");

  check_installation(debian, install, {"rpm", "--force-debian", "--reinstall", rpm});
  check_own_libraries(debian, "/usr/bin", "/usr/lib/pulld");
  CHECK_THAT(debian.must({"rpm", "--query", "--provides", "pulld"}), !contains(".so"));
  CHECK_THAT(
      debian.must({"rpm", "--query", "--qf", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]", "pulld"}),
      contains("/etc/pulld/config.yaml cn\n"));
  CHECK_THAT(debian.machine.run({debian.unpack(native_tarball())}).err,
             contains("installed as a package"));

  check_refused_removal(debian, remove);
  check_removal(debian, remove);
  CHECK_THAT(debian.read("/etc/pulld/config.yaml.rpmsave"), contains("maxSlowPulls: 7\n"));
  CHECK_FALSE(debian.has("/usr/lib/pulld"));
  CHECK_FALSE(debian.has("/etc/systemd/system/sockets.target.wants/pulld.socket"));
}

TEST_CASE("the tarball is installed, upgraded and removed under systemd") {
  if (!have_debian("the tarball's installer")) return left_out();
  Debian debian;
  const std::string second = another_build(debian, "second");
  check_installation(debian, {another_build(debian, "first")}, {second});
  check_own_libraries(debian, "/opt/pulld/bin", "/opt/pulld/lib");

  const auto runs = [&] {
    return Words{debian.run_of("pulld.service"), debian.run_of("pulld-watch.service")};
  };
  const Words before = runs();
  CHECK_THAT(debian.must({second}), contains("installed already"));
  CHECK(runs() == before);
  fs::remove(debian.machine.host_path(service_file));
  debian.must({"/opt/pulld/install"});
  CHECK(debian.read(service_file) == debian.read("/opt/pulld/lib/systemd/system/pulld.service"));

  CHECK_THAT(debian.machine.run({"dpkg", "--install", debian.copy_in(native_deb())}).err,
             contains("run /opt/pulld/uninstall first"));

  append(debian.machine.host_path(service_file), "# Mine.\n");
  const std::string edited = debian.read(service_file);
  append(debian.machine.host_path("/root/first/lib/systemd/system/pulld.socket"), "# Newer.\n");
  CHECK_THAT(debian.machine.run({"/root/first/install"}).err, contains("keeping your edited"));
  CHECK(debian.read("/opt/pulld/build") == "first");
  CHECK(debian.read(service_file) == edited);
  CHECK_THAT(debian.read("/etc/systemd/system/pulld.socket"), contains("# Newer.\n"));

  check_refused_removal(debian, {"/opt/pulld/uninstall"});
  check_wrapper_keeps_pulld(debian, {"/opt/pulld/uninstall"});
  check_removal(debian, {"/opt/pulld/uninstall"});
  CHECK(debian.has(config_file));
  CHECK(debian.read("/etc/pulld/pulld.service.edited") == edited);
  CHECK(fs::is_empty(debian.machine.host_path("/opt")));
  CHECK_FALSE(debian.has("/usr/local/bin/pullctl"));
  CHECK_FALSE(debian.has("/etc/systemd/system/sockets.target.wants/pulld.socket"));
}

TEST_CASE("a tarball that does not work leaves the node as it was") {
  if (!have_debian("the tarball's way back")) return left_out();
  Debian debian;
  const std::string bad = another_build(debian, "bad");
  const auto files = [&] {
    Snapshot all = snapshot(debian.machine.host_path("/etc/systemd"));
    all.merge(snapshot(debian.machine.host_path("/opt")));
    return all;
  };
  const auto check_failure = [&](const std::string& message) {
    const Snapshot before = files();
    const Output output = debian.machine.run({bad});
    CHECK(output.status == 1);
    CHECK_THAT(output.err, contains(message));
    CHECK(differences(before, files()).empty());
  };

  const Path unit = debian.machine.host_path("/root/bad/lib/systemd/system/pulld.service");
  append(unit, "[Service]\nExecStart=\nExecStart=/opt/pulld/bin/pulld --no-such-flag\n");
  check_failure("pulld did not come up");
  debian.machine.write("/etc/pulld/config.d/typo.yaml", "maxSlowPuls: 7\n");
  check_failure("does not take the configuration");
  fs::remove(debian.machine.host_path("/etc/pulld/config.d/typo.yaml"));

  debian.must({another_build(debian, "good")});
  debian.must({"pullctl", "setup", "--restart-kubelet"});
  check_failure("the previous one is back");
  debian.check_pull();
  append(unit,
         "ExecStart=\nExecStart=/opt/pulld/bin/pulld --container-runtime-endpoint unix:///x\n");
  check_failure("does not reach the container runtime");
  debian.check_pull();

  const std::string run = debian.run_of("pulld.service");
  fs::resize_file(debian.machine.host_path("/root/bad/lib/libstdc++.so.6"), 100);
  check_failure("pulld does not run here");
  CHECK(debian.run_of("pulld.service") == run);
  CHECK(debian.kubelet_uses_pulld());
}

TEST_CASE("the tarball's installer may be killed at any step") {
  if (!have_debian("an interrupted upgrade")) return left_out();
  Debian debian;
  const Words builds{"even", "odd"};
  for (const std::string& build : builds) another_build(debian, build);
  debian.must({"/root/even/install"});
  // The installer dies before the nth command that could change something.
  for (const std::string tool : {"cp", "mv", "rm", "ln", "sync", "systemctl"}) {
    debian.machine.write("/root/mines/" + tool,
                         "#!/bin/sh\nread -r left </run/steps\necho $((left - 1)) >/run/steps\n"
                         "[ $left != 0 ] || kill -KILL 0\nexec /bin/" +
                             tool + " \"$@\"\n");
    fs::permissions(debian.machine.host_path("/root/mines/" + tool), fs::perms{0755});
  }

  int step = 0;
  for (bool killed = true; killed; ++step) {
    CAPTURE(step);
    const std::string& build = builds[(step + 1) % 2];
    const std::string install = "/root/" + build + "/install";
    debian.machine.write("/run/steps", std::to_string(step) + '\n');
    killed =
        debian.machine.run({"env", "PATH=/root/mines:/bin", "setsid", "--wait", install}).status !=
        0;
    // As after a boot at this point.
    debian.must({"systemctl", "restart", "pulld.service"});
    debian.must({install});
    CHECK(debian.read("/opt/pulld/build") == build);
    CHECK(debian.must({"ls", "/opt"}) == "pulld\n");
    REQUIRE(step < 50);
  }
  CHECK(step > 10);
  debian.check_pull();
}

TEST_CASE("the tarball refuses a systemd that cannot run its unit") {
  if (!have_packages("the tarball")) return left_out();
  const TempDir unpacked;
  const TempDir root;
  unpack_tarball(native_tarball(), unpacked.path());
  fs::create_directories(root / "usr/lib/systemd");
  fs::copy_file("/bin/true", root / "usr/lib/systemd/systemd");
  const Command install{.argv = {unpacked / "install", "--root", root.path()}};

  // The first has no shared library.
  for (const char* file : {"systemd-journald", "libsystemd-shared-237.so"}) {
    write_file(root / "usr/lib/systemd" / file, "");
    CHECK_THAT(run(install).err, contains("needs systemd 239"));
    CHECK(must_run({"ls", root.path()}) == "usr\n");
  }
  write_file(root / "usr/lib64/systemd/libsystemd-shared-239.so", "");
  CHECK(run(install).status == 0);
}

TEST_CASE("the SBOM names what is in a package, and fails on a library of unknown origin") {
  if (!have_packages("the SBOM")) return left_out();
  const auto sbom = [](const Path& artefact) {
    return run(
        {.argv = {source_dir() / "deploy/packaging/sbom", std::string{version()}, artefact}});
  };
  const auto files_of = [](const Output& document, const std::string& name) {
    return run({.argv = {"jq", "-c", "--arg", "name", name,
                         ".components[] | select(.name == $name) | [.components[].name]"},
                .input = document.out})
        .out;
  };
  const Output deb = sbom(native_deb());
  CHECK(files_of(deb, "nlohmann-json3-dev") == "[]\n");
  CHECK(files_of(deb, "libssl3").empty());
  CHECK(files_of(deb, "catch2").empty());
  const Output rpm = sbom(native_rpm());
  CHECK(files_of(rpm, "libboost1.81-dev") == "[]\n");
  CHECK(files_of(rpm, "libssl3") ==
        "[\"usr/lib/pulld/libcrypto.so.3\",\"usr/lib/pulld/libssl.so.3\"]\n");

  const TempDir work;
  unpack_tarball(native_tarball(), work / "pulld");
  fs::copy_file("/bin/true", work / "pulld/lib/libstray.so");
  must_run({"tar", "-cf", work / "stray.tar.gz", "-C", work.path(), "pulld"});
  const Output stray = sbom(work / "stray.tar.gz");
  CHECK(stray.status != 0);
  CHECK_THAT(stray.err, contains("accounts for lib/libstray.so\n"));
}

TEST_CASE("the tarball pulls an image in a chroot that holds nothing else") {
  if (!have_packages("the tarball")) return left_out();
  const TempDir unpacked;
  const TempDir root;
  unpack_tarball(native_tarball(), unpacked.path());
  must_run({unpacked / "install", "--root", root.path()});
  CHECK_FALSE(fs::exists(root / "lib"));
  CHECK_FALSE(fs::exists(root / "usr/lib"));
  CHECK_THAT(must_run({"ls", root / "opt/pulld/share/doc/pulld/third-party"}), contains("libc6_"));

  Backend backend{root.path()};
  fs::create_directory(root / "run/pulld");
  Process pulld{{.argv = {"chroot", root.path(), "/opt/pulld/bin/pulld", "--config",
                          "/etc/pulld/config.yaml"}}};
  wait_for("pulld", [&] { return CriClient{root / "run/pulld/pulld.sock"}.answers(); });
  const std::string image = backend.new_image();
  must_run({"chroot", root.path(), "/usr/local/bin/pullctl", "pull", image});
  CHECK(backend.has(image));
}

TEST_CASE("a build from a clone, installed elsewhere, pulls an image") {
  if (!have_node("a build from a clone", {"git", "cmake", "ninja"})) return left_out();
  const TempDir prefix;
  {
    const TempDir clone;
    must_run({"git", "-c", "safe.directory=*", "clone", "--quiet",
              "file://" + source_dir().string(), clone.path()});
    // Mounted where the checkout is, the clone finds its object files in ccache.
    must_run({"unshare", "--mount", "sh", "-ec", R"(
                mount --bind "$1" "$2"
                cd "$2"
                cmake -S . -B build/release -G Ninja -DBUILD_TESTING=OFF -DPULLD_WERROR=ON
                cmake --build build/release
                cmake --install build/release --prefix "$3")",
              "sh", clone.path(), source_dir(), prefix.path()},
             slow);
  }
  CHECK_THAT(read_file(prefix / "lib/systemd/system/pulld.service"),
             contains("ExecStart=" + (prefix / "bin/pulld").string()));
  CHECK_THAT(read_file(prefix / "lib/systemd/system/pulld-watch.service"),
             contains("ExecStart=" + (prefix / "bin/pulld-watch").string()));

  Registry registry;
  Node node;
  node.trust(registry.host());
  Pulld pulld{{.runtime_socket = node.runtime_socket(), .program = prefix / "bin/pulld"}};
  const std::string image = registry.add(sized_image("app", megabyte));
  must_run({prefix / "bin/pullctl", "--endpoint", pulld.endpoint(), "pull", image});
  CHECK(node.runtime().has_image(image));
}

}  // namespace
}  // namespace pulld::test

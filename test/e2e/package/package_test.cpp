// Each way to install pulld, from the packages that prepare.sh made.

#include <sys/mount.h>

#include "support/catch.hpp"
#include "support/machine/machine.hpp"
#include "support/node/isolate.hpp"
#include "support/node/node.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr auto slow = std::chrono::minutes{25};

bool have_packages(const std::string& purpose) {
  return have_node(purpose, {"debootstrap", "dpkg-shlibdeps", "patchelf", "lintian"});
}

Path package(const std::string& extension) {
  for (const auto& entry : fs::directory_iterator{build_dir() / "packages"}) {
    if (entry.path().extension() == extension) return entry.path();
  }
  throw std::runtime_error("no package; run this test through ctest");
}

void unpack_tarball(const Path& folder) {
  fs::create_directories(folder);
  must_run({"tar", "-xf", package(".gz"), "-C", folder, "--strip-components=1"});
}

// A containerd and a registry, for a pulld that runs under another root.
class Backend {
 public:
  explicit Backend(const Path& root) : socket_{root / "run/containerd/containerd.sock"} {
    node_.trust(registry_.host());
    write_file(socket_, "");
    must_run({"mount", "--bind", node_.runtime_socket(), socket_});
  }
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() { ::umount2(socket_.c_str(), MNT_DETACH); }

  std::string new_image() {
    return registry_.add(sized_image("image-" + std::to_string(++images_), megabyte));
  }
  bool has(const std::string& image) { return node_.runtime().has_image(image); }

 private:
  Registry registry_;
  Node node_;
  Path socket_;
  int images_ = 0;
};

// A fresh Debian under its own systemd, with a kubelet that only records how it was started.
class Debian {
 public:
  Debian() {
    machine.write("/usr/bin/kubelet",
                  "#!/bin/sh\n# --config-dir: a directory to specify drop-ins\n"
                  "echo \"$@\" >/run/kubelet.flags\nexec sleep infinity\n");
    fs::permissions(machine.host_path("/usr/bin/kubelet"), fs::perms{0755});
    machine.write("/etc/default/kubelet",
                  "KUBELET_KUBEADM_ARGS=--kubeconfig=/etc/k.conf --registry-qps=2\n");
    machine.write("/etc/systemd/system/kubelet.service",
                  "[Service]\nEnvironmentFile=/etc/default/kubelet\n"
                  "ExecStart=/usr/bin/kubelet --config /etc/k.yaml $KUBELET_KUBEADM_ARGS\n"
                  "[Install]\nWantedBy=multi-user.target\n");
    machine.enable("kubelet.service");
    machine.boot();
  }

  std::string must(const Words& command) const {
    const Output output = machine.run(command);
    INFO(command[0] << ' ' << command.back() << '\n' << output.out << output.err);
    INFO(machine.journal({"--unit=pulld.service"}));
    REQUIRE(output.status == 0);
    return output.out;
  }

  bool has(const Path& path) const {
    return fs::exists(fs::symlink_status(machine.host_path(path)));
  }

  bool kubelet_runs_with(const std::string& more_flags) const {
    return eventually([&] {
      return read_file(machine.host_path("/run/kubelet.flags")) ==
             "--config /etc/k.yaml --kubeconfig=/etc/k.conf --registry-qps=2" + more_flags + '\n';
    });
  }

  void check_pull() {
    const std::string image = backend.new_image();
    must({"pullctl", "pull", image});
    CHECK(backend.has(image));
  }

  // Installs, sets up, and upgrades by the same command.
  void check_installation(const Words& install) {
    must(install);
    CHECK(machine.property("pulld.socket", "UnitFileState") == "enabled");
    CHECK(machine.property("pulld.service", "ActiveState") == "active");
    CHECK(machine.property("pulld-watch.service", "ActiveState") == "inactive");
    check_pull();

    must({"pullctl", "setup", "--restart-kubelet"});
    CHECK(kubelet_runs_with(" --config-dir=/etc/kubernetes/pulld.conf.d --registry-qps=0"));
    CHECK_THAT(machine.property("kubelet.service", "After"), contains("pulld.socket"));
    CHECK_THAT(must({"pullctl", "config"}), contains("registryPullQPS: 2\n"));
    CHECK_THAT(must({"pullctl", "doctor"}),
               !contains("other settings") && !contains("nothing is fetched ahead"));

    const Path config = machine.host_path("/etc/pulld/config.yaml");
    write_file(config, read_file(config) + "maxSlowPulls: 7\n");
    CHECK_THAT(must({"pullctl", "doctor"}), contains("other settings than its files"));
    const auto run_of = [&](const char* unit) { return machine.property(unit, "InvocationID"); };
    const Words untouched{run_of("pulld.socket"), run_of("kubelet.service")};
    const std::string service = run_of("pulld.service");
    const std::string watch = run_of("pulld-watch.service");
    must(install);
    CHECK(Words{run_of("pulld.socket"), run_of("kubelet.service")} == untouched);
    CHECK(run_of("pulld.service") != service);
    CHECK(run_of("pulld-watch.service") != watch);
    CHECK(machine.property("pulld-watch.service", "ActiveState") == "active");
    CHECK_THAT(must({"pullctl", "config"}), contains("maxSlowPulls: 7\n"));
    check_pull();
  }

  void check_removed() const {
    CHECK(kubelet_runs_with(""));
    CHECK(machine.property("pulld.socket", "ActiveState") == "inactive");
    CHECK(machine.property("pulld.service", "ActiveState") == "inactive");
    CHECK(machine.property("pulld-watch.service", "ActiveState") == "inactive");
    CHECK(machine.property("pulld-watch.service", "LoadState") == "not-found");
    CHECK_FALSE(has("/etc/systemd/system/kubelet.service.d"));
    CHECK_FALSE(has("/etc/systemd/system/pulld-watch.service.d"));
    CHECK(has("/etc/pulld/config.yaml"));
  }

  Machine machine{build_dir() / "packages/debian"};
  Backend backend{machine.host_path("/")};
};

TEST_CASE("lintian finds nothing in the .deb") {
  if (!have_packages("lintian")) return left_out();
  const Output output = run(
      {.argv = {"lintian", "--allow-root", "--fail-on", "error,warning", package(".deb")}}, slow);
  CAPTURE(output.out);
  CHECK(output.out.empty());
  CHECK(output.status == 0);
}

TEST_CASE("the .deb is installed, upgraded and removed on a fresh Debian") {
  if (!have_packages("the .deb") || !Machine::can_run()) return left_out();
  Debian debian;
  const Path debs = debian.machine.host_path("/root/debs");
  fs::copy(build_dir() / "packages/dependencies", debs);
  fs::copy(package(".deb"), debs / "pulld.deb");
  debian.must({"sh", "-c", "dpkg --unpack /root/debs/*_*.deb && dpkg --configure --pending"});
  debian.check_installation({"dpkg", "--install", "/root/debs/pulld.deb"});
  CHECK(debian.has("/usr/share/man/man1/pullctl.1.gz"));
  CHECK(debian.has("/usr/share/man/man8/pulld.8.gz"));
  CHECK(debian.has("/usr/share/man/man8/pulld-watch.8.gz"));

  // A kubelet that points at pulld by a file that setup cannot take back keeps the package.
  debian.machine.write("/etc/k.yaml", "imageServiceEndpoint: unix:///run/pulld/pulld.sock\n");
  CHECK(debian.machine.run({"dpkg", "--remove", "pulld"}).status != 0);
  debian.check_pull();
  debian.machine.write("/etc/k.yaml", "");

  // The files are stock again, but the running kubelet is not.
  debian.must({"pullctl", "setup", "--restart-kubelet"});
  debian.must({"pullctl", "setup", "--undo"});
  CHECK(debian.kubelet_runs_with(" --config-dir=/etc/kubernetes/pulld.conf.d --registry-qps=0"));
  debian.must({"dpkg", "--remove", "pulld"});
  debian.check_removed();

  debian.must({"apt-get", "install", "--yes", "/root/debs/pulld.deb"});
  debian.must({"pullctl", "setup", "--mode", "auto", "--restart-kubelet"});
  CHECK(debian.kubelet_runs_with(" --config-dir=/etc/kubernetes/pulld.conf.d --registry-qps=0"));
  debian.must({"apt-get", "remove", "--yes", "pulld"});
  debian.check_removed();
  debian.must({"dpkg", "--purge", "pulld"});
  CHECK_FALSE(debian.has("/etc/pulld"));
  CHECK_FALSE(debian.has("/etc/systemd/system/sockets.target.wants/pulld.socket"));
}

TEST_CASE("the tarball is installed, upgraded and removed under systemd") {
  if (!have_packages("the tarball's installer") || !Machine::can_run()) return left_out();
  Debian debian;
  unpack_tarball(debian.machine.host_path("/root/pulld"));
  debian.check_installation({"/root/pulld/install"});
  for (const std::string program : {"pulld", "pulld-watch"}) {
    const std::string pid = debian.machine.property(program + ".service", "MainPID");
    CHECK(debian.must({"readlink", "/proc/" + pid + "/exe"}) == "/opt/pulld/bin/" + program + '\n');
    CHECK_THAT(debian.must({"cat", "/proc/" + pid + "/maps"}), !contains(" /usr/lib"));
  }

  fs::copy(package(".deb"), debian.machine.host_path("/root/pulld.deb"));
  CHECK_THAT(debian.machine.run({"dpkg", "--install", "/root/pulld.deb"}).err,
             contains("run /opt/pulld/uninstall first"));
  debian.check_pull();

  debian.must({"/opt/pulld/uninstall"});
  debian.check_removed();
  CHECK_FALSE(debian.has("/opt/pulld"));
  CHECK_FALSE(debian.has("/usr/local/bin/pullctl"));
  CHECK_FALSE(debian.has("/etc/systemd/system/sockets.target.wants/pulld.socket"));
}

TEST_CASE("the tarball pulls an image in a chroot that holds nothing else") {
  if (!have_packages("the tarball")) return left_out();
  const TempDir unpacked;
  const TempDir root;
  unpack_tarball(unpacked.path());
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

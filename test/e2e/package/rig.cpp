#include "e2e/package/rig.hpp"

#include <sys/mount.h>

#include <cstdlib>

#include "support/node/isolate.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;

const std::string stock_flags = "--config /etc/k.yaml --kubeconfig=/etc/k.conf --registry-qps=2\n";

Path prepared() {
  return build_dir() / "packages";
}

std::string answer_of(const Words& command) {
  const std::string line = must_run(command);
  return line.substr(0, line.find('\n'));
}

}  // namespace

bool have_packages(const std::string& purpose) {
  return have_node(purpose,
                   {"debootstrap", "dpkg-shlibdeps", "patchelf", "lintian", "rpmbuild", "jq"});
}

bool have_debian(const std::string& purpose) {
  return have_packages(purpose) && Machine::can_run();
}

Path package_in(const Path& folder, const std::string& ending) {
  for (const auto& entry : fs::directory_iterator{folder}) {
    if (entry.path().string().ends_with(ending)) return entry.path();
  }
  throw std::runtime_error("no package; run this test through ctest or scripts/test-packages");
}

Path package(const std::string& ending) {
  const char* folder = std::getenv("PULLD_PACKAGES");
  return package_in(folder == nullptr ? prepared() : folder, ending);
}

Path native_deb() {
  return package(answer_of({"dpkg", "--print-architecture"}) + ".deb");
}

Path native_rpm() {
  return package(answer_of({"uname", "-m"}) + ".rpm");
}

Path native_tarball() {
  return package(answer_of({"uname", "-m"}) + ".tar.gz");
}

void unpack_tarball(const Path& tarball, const Path& folder) {
  fs::create_directories(folder);
  must_run({"tar", "-xf", tarball, "-C", folder, "--strip-components=1"});
}

Snapshot snapshot(const Path& folder) {
  Snapshot paths;
  for (const auto& entry : fs::recursive_directory_iterator{folder}) {
    std::string& content = paths[entry.path().lexically_relative(folder)];
    content = std::to_string(static_cast<int>(entry.symlink_status().permissions())) + ' ';
    if (entry.is_symlink()) {
      content += fs::read_symlink(entry);
    } else if (entry.is_regular_file()) {
      content += read_file(entry);
    }
  }
  return paths;
}

Words differences(const Snapshot& one, const Snapshot& other) {
  Words paths;
  for (const auto& [path, content] : one) {
    if (!other.contains(path) || other.at(path) != content) paths.push_back(path);
  }
  for (const auto& [path, content] : other) {
    if (!one.contains(path)) paths.push_back(path);
  }
  return paths;
}

Backend::Backend(const Path& root) : socket_{root / "run/containerd/containerd.sock"} {
  node.trust(registry.host());
  write_file(socket_, "");
  must_run({"mount", "--bind", node.runtime_socket(), socket_});
}

Backend::~Backend() {
  ::umount2(socket_.c_str(), MNT_DETACH);
}

std::string Backend::new_image() {
  return registry.add(sized_image("image-" + std::to_string(++images_), megabyte));
}

Debian::Debian()
    : machine{prepared() / "debian"},
      backend{machine.host_path("/")},
      pulld_{machine.host_path("/run/pulld/pulld.sock")} {
  machine.install_stand_in_kubelet();
  machine.write("/etc/default/kubelet",
                "KUBELET_KUBEADM_ARGS=--kubeconfig=/etc/k.conf --registry-qps=2\n");
  machine.write("/etc/systemd/system/kubelet.service",
                "[Service]\nEnvironmentFile=/etc/default/kubelet\n"
                "ExecStart=/usr/bin/kubelet --config /etc/k.yaml $KUBELET_KUBEADM_ARGS\n"
                "[Install]\nWantedBy=multi-user.target\n");
  machine.enable("kubelet.service");
  machine.boot();
}

std::string Debian::must(const Words& command) const {
  const Output output = machine.run(command);
  INFO(command[0] << ' ' << command.back() << '\n' << output.out << output.err);
  INFO((output.status == 0 ? "" : machine.journal({"--unit=pulld.service"})));
  REQUIRE(output.status == 0);
  return output.out;
}

bool Debian::has(const Path& path) const {
  return fs::exists(fs::symlink_status(machine.host_path(path)));
}

std::string Debian::read(const Path& path) const {
  return read_file(machine.host_path(path));
}

std::string Debian::run_of(const std::string& unit) const {
  return machine.property(unit, "InvocationID");
}

std::string Debian::copy_in(const Path& file) const {
  const Path copy = "/root" / file.filename();
  fs::copy(file, machine.host_path(copy));
  return copy;
}

std::string Debian::unpack(const Path& tarball, const Path& folder) const {
  unpack_tarball(tarball, machine.host_path(folder));
  return folder / "install";
}

void Debian::install_downloads(const std::string& name) const {
  must({"sh", "-c", "dpkg --force-unsafe-io --unpack $0/*.deb && dpkg --configure --pending",
        copy_in(prepared() / name)});
}

void Debian::install_rpm(int systemd_version) const {
  if (!has("/usr/bin/rpm")) install_downloads("rpm-tools");
  const TempDir work;
  write_file(work / "spec", "Name: systemd\nVersion: " + std::to_string(systemd_version) +
                                "\nRelease: 1\nSummary: -\nLicense: -\nBuildArch: noarch\n"
                                "Provides: /bin/sh\n%description\n%files\n");
  must_run({"env", "HOME=" + work.path().string(), "rpmbuild", "-bb", work / "spec"});
  must({"rpm", "--force-debian", "--upgrade",
        copy_in(package_in(work / "rpmbuild/RPMS/noarch", ".rpm"))});
}

bool Debian::kubelet_uses_pulld() const {
  return eventually([&] {
    return contains("\"kubeletConnected\": true")
        .match(machine.run({"pullctl", "status", "-o", "json"}).out);
  });
}

bool Debian::kubelet_is_stock() const {
  return eventually([&] { return read("/run/kubelet.flags") == stock_flags; });
}

void Debian::check_pull() {
  const std::string image = backend.new_image();
  must({"pullctl", "pull", image});
  CHECK(backend.has(image));
}

Call Debian::pull_halfway(const std::string& name) {
  const std::string image = backend.registry.add(sized_image(name, 26 * mebibyte));
  backend.registry.close_gate(name, 0.5);
  Call call = pulld_.pull({.image = image});
  // containerd writes whole mebibytes, so each of the two layers shows 6 of its 6.5.
  wait_for("half of " + name, [&] { return backend.node.partial_bytes() >= 12 * mebibyte; });
  return call;
}

void Debian::check_removed() {
  CHECK(kubelet_is_stock());
  CHECK(machine.property("pulld.socket", "ActiveState") == "inactive");
  CHECK(machine.property("pulld.service", "ActiveState") == "inactive");
  CHECK(machine.property("pulld-watch.service", "ActiveState") == "inactive");
  CHECK(machine.property("pulld-watch.service", "LoadState") == "not-found");
  CHECK_FALSE(has("/etc/systemd/system/kubelet.service.d"));
  CHECK_FALSE(has("/etc/systemd/system/pulld-watch.service.d"));
  CHECK(backend.node.leases().empty());
}

}  // namespace pulld::test

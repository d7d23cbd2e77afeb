// Setup's edits of containerd's files, judged by the containerd on PATH, of any version.

#include <fmt/core.h>
#include <sys/mount.h>

#include <sstream>

#include "pulld/runtime_config/containerd.hpp"
#include "pulld/setup/commands.hpp"
#include "runtime/containerd/configuration.hpp"
#include "support/catch.hpp"
#include "support/needs.hpp"
#include "support/node/isolate.hpp"
#include "support/node/node.hpp"

namespace pulld::test {
namespace {

namespace fs = std::filesystem;
using runtime_config::Version;

const std::string config = "/etc/containerd/config.toml";
const std::string drop_in = "/etc/containerd/conf.d/50-site.toml";
const std::string cri = "[plugins.'io.containerd.grpc.v1.cri'";
const std::string images = "[plugins.'io.containerd.cri.v1.images'";
const std::string hosts_folder = ".registry]\nconfig_path = '/etc/containerd/certs.d'\n";
const Path runtime_socket = "/run/containerd/containerd.sock";

Version containerd_version() {
  return runtime_config::find_version(must_run({"containerd", "--version"})).value();
}

// A node's image in a folder. Setup works on the image, and then containerd starts on its files.
class Image {
 public:
  explicit Image(int format, const std::string& tables = {}) {
    fs::create_directories(path("/usr/bin"));
    fs::copy_file(find_tool("containerd").value(), path("/usr/bin/containerd"));
    write("/etc/systemd/system/containerd.service", "[Service]\nExecStart=/usr/bin/containerd\n");
    write("/etc/systemd/system/kubelet.service",
          "[Service]\nExecStart=/usr/bin/kubelet --config /etc/kubelet.yaml\n");
    write("/etc/kubelet.yaml",
          "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n");
    write("/etc/pulld/config.yaml", read_file(source_dir() / "deploy/config.yaml"));
    write(config, fmt::format("version = {0}\nimports = ['/etc/containerd/conf.d/*.toml']\n"
                              "root = '{1}/root'\nstate = '{1}/state'\n"
                              "[plugins.'io.containerd.internal.v1.opt']\npath = '{1}/opt'\n{2}",
                              format, work_.path().string(), tables));
  }

  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  // A containerd that is killed leaves its socket in the next test's way.
  ~Image() {
    containerd_.reset();
    std::error_code ignored;
    fs::remove(runtime_socket, ignored);
  }

  [[nodiscard]] Path path(const std::string& inside) const {
    return root_.path().string() + inside;
  }
  void write(const std::string& inside, const std::string& text) const {
    write_file(path(inside), text);
  }

  void want_mirror(const Registry& mirror) const {
    write("/etc/pulld/config.d/50-mirrors.yaml",
          "apiVersion: pulld.config/v1\nkind: PulldConfiguration\nregistryMirrors:\n"
          "  origin.invalid:\n    endpoints: [\"http://" +
              mirror.host() + "\"]\n");
  }

  // Returns what setup printed.
  std::string set_up(setup::SetupOptions options = {}) const {
    std::ostringstream said;
    options.common.root = root_.path();
    const int status = setup::run_setup(options, {.out = said, .err = said});
    INFO(said.str());
    REQUIRE(status == 0);
    return said.str();
  }

  // The command, with the image's /etc in place of this machine's.
  [[nodiscard]] std::vector<std::string> inside(const std::string& command) const {
    return {"unshare",   "--mount", "sh", "-c", "mount --bind \"$0\" /etc && exec " + command,
            path("/etc")};
  }

  [[nodiscard]] std::string dump() const {
    return must_run(inside(find_tool("containerd").value().string() + " config dump"));
  }

  void boot() {
    const Path log = work_ / "containerd.log";
    containerd_.emplace(Command{.argv = inside(find_tool("containerd").value()), .log = log});
    wait_until_up(*containerd_, log, [] { return CriClient{runtime_socket}.answers(); });
  }

 private:
  TempDir root_;
  TempDir work_{"/var/lib"};
  std::optional<Process> containerd_;
};

std::string pull(const std::string& image) {
  return CriClient{runtime_socket}.pull({.image = image + ":v1"}).wait().body();
}

TEST_CASE("a new mirror works, and so does the one that the node had") {
  if (!have_node("mirrors beside the operator's own")) return left_out();
  Registry ours;
  Registry theirs;
  ours.add(sized_image("ours", kibibyte));
  theirs.add(sized_image("theirs", kibibyte));
  const std::string their_host = "[host.'http://" + theirs.host() + "']\n";
  const std::string their_endpoint = "\nendpoint = ['http://" + theirs.host() + "']\n";
  const bool is_version_2 = containerd_version()[0] >= 2;
  const int newest_format = is_version_2 ? 3 : 2;
  const std::string place = GENERATE("_default", "an older drop-in's folder",
                                     "an older drop-in's tables", "a newer table in an older file");
  CAPTURE(place);
  std::optional<Image> image;
  std::string their_image = "site.invalid/theirs";
  if (place == "_default") {
    image.emplace(2, cri + hosts_folder);
    image->write("/etc/containerd/certs.d/_default/hosts.toml", their_host);
    their_image = "origin.invalid/theirs";
  } else if (place == "an older drop-in's folder") {
    image.emplace(newest_format);
    image->write(drop_in, "version = 2\n" + cri + ".registry]\nconfig_path = '/etc/site.d'\n");
    image->write("/etc/site.d/site.invalid/hosts.toml", their_host);
  } else if (place == "an older drop-in's tables") {
    image.emplace(newest_format);
    image->write(drop_in, "version = 2\n" + cri + ".registry.mirrors.'*']" + their_endpoint);
    their_image = "origin.invalid/theirs";
  } else {
    image.emplace(2, (is_version_2 ? images : cri) + hosts_folder);
    image->write("/etc/containerd/certs.d/site.invalid/hosts.toml", their_host);
  }
  image->want_mirror(ours);
  image->set_up();
  image->boot();
  CHECK_NOTHROW(pull("origin.invalid/ours"));
  CHECK_NOTHROW(pull(their_image));
}

TEST_CASE("setup changes only what was meant, whether or not the image's containerd can run") {
  if (!have_node("containerd's settings before and after setup")) return left_out();
  const Version version = containerd_version();
  const auto [tables, site] = GENERATE(table<std::string, std::string>({
      {"", ""},
      {cri + "]\nsandbox_image = 'main.invalid/pause'\n", cri + "]\nenable_selinux = false\n"},
      {cri + ".registry.headers]\nX-Site = ['a']\n", "oom_score = 0\n"},
      {images + ".registry.headers]\nX-Site = ['a']\n", ""},
  }));
  const bool can_run = GENERATE(true, false);
  CAPTURE(tables, site, can_run);
  Image image{2, tables};
  image.write(drop_in, "version = 2\n" + site);
  if (!can_run) {
    image.write("/usr/bin/containerd", fmt::format("-X containerd/version.Version=v{}.{}.{}\n",
                                                   version[0], version[1], version[2]));
  }
  const Registry mirror;
  image.want_mirror(mirror);
  const std::string before = image.dump();
  image.set_up({.lift_download_limit = true});

  std::istringstream old_lines{before};
  std::istringstream new_lines{image.dump()};
  std::vector<std::string> changed;
  for (std::string old, line; std::getline(old_lines, old) && std::getline(new_lines, line);) {
    std::erase_if(line, [](char letter) { return letter == ' '; });
    std::erase_if(old, [](char letter) { return letter == ' '; });
    if (line != old && !line.starts_with("imports"))
      changed.push_back(line.substr(0, line.find('=')));
  }
  std::vector<std::string> meant{"config_path"};
  if (version >= Version{2, 1, 0}) meant.emplace_back("max_concurrent_downloads");
  CHECK(changed == meant);
}

TEST_CASE("a read-only config stops a mirror, and gets advice on a limit") {
  if (!have_node("a read-only containerd config")) return left_out();
  Image image{2};
  const std::string folder = image.path("/etc/containerd");
  must_run({"mount", "--bind", "-o", "ro", folder, folder});
  const std::string said = image.set_up({.lift_download_limit = true});
  CHECK_THAT(said, contains(containerd_version() >= Version{2, 1, 0}
                                ? "Put max_concurrent_downloads = 48 under"
                                : "no shared download limit"));

  const Registry mirror;
  image.want_mirror(mirror);
  const Output refused =
      run({.argv = {built_program("pullctl"), "setup", "--root", image.path("")}});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains(config + " cannot be written") && contains("config_path"));
  ::umount2(folder.c_str(), MNT_DETACH);
}

TEST_CASE("the daemon does not take containerd's files for its settings once a drop-in has gone") {
  if (!have_node("the daemon's view of containerd's drop-ins")) return left_out();
  Node node;
  const Path file = node.dir() / "conf.d/site.toml";
  write_file(file, "version = 2\n");
  write_file(node.containerd_config(), "imports = ['" + file.parent_path().string() +
                                           "/*.toml']\n" + read_file(node.containerd_config()));
  node.stop_containerd();
  node.start_containerd();
  const auto is_known = [&node] {
    return runtime::find_containerd_config(node.runtime_socket(), node.containerd_version())
        .has_value();
  };
  CHECK(is_known());
  fs::remove(file);
  fs::last_write_time(file.parent_path(),
                      fs::last_write_time(node.runtime_socket()) + std::chrono::seconds{1});
  CHECK_FALSE(is_known());
}

}  // namespace
}  // namespace pulld::test

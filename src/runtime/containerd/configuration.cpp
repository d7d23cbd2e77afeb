#include "configuration.hpp"

#include <absl/strings/str_split.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <vector>

#include "pulld/base/files.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* usual_file = "/etc/containerd/config.toml";

// It is empty if the process is hidden, as it is from the shipped unit.
std::vector<std::string> command_of_server(const std::string& socket) {
  const Descriptor client{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.copy(address.sun_path, sizeof address.sun_path - 1);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return {};
  }
  std::ifstream file{"/proc/" + std::to_string(peer.pid) + "/cmdline"};
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::optional<std::string> config_flag(const std::vector<std::string>& words) {
  std::optional<std::string> file;
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i].starts_with("--config=")) file = words[i].substr(words[i].find('=') + 1);
    if (words[i - 1] == "--config" || words[i - 1] == "-c") file = words[i];
  }
  return file;
}

// Whether containerd's unit may give it another file than the usual one, which may be left over.
bool unit_names_another_file(const Tree& node) {
  for (const std::string folder : {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"}) {
    const std::string unit = folder + "/systemd/system/containerd.service";
    std::vector<std::string> paths = node.list(unit + ".d");
    paths.push_back(unit);
    for (const std::string& path : paths) {
      const std::vector<std::string> words = absl::StrSplit(
          node.read(path).value_or(""), absl::ByAnyChar{" \t\r\n=\"'\\"}, absl::SkipEmpty{});
      if (config_flag(words).value_or(usual_file) != usual_file) return true;
    }
  }
  return false;
}

std::vector<std::string> likely_files(const std::vector<std::string>& command) {
  if (const auto file = config_flag(command)) return {*file};
  return {usual_file, "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
          "/var/lib/rancher/rke2/agent/etc/containerd/config.toml"};
}

}  // namespace

std::optional<runtime_config::ContainerdConfig> find_containerd_config(const std::string& socket,
                                                                       const std::string& version) {
  const auto release = runtime_config::find_version(version);
  if (!release) return std::nullopt;
  const std::vector<std::string> command = command_of_server(socket);
  for (const std::string& path : likely_files(command)) {
    try {
      const Tree node{"/"};
      if (!node.exists(path)) continue;
      if (command.empty() && path == usual_file && unit_names_another_file(node)) continue;
      const runtime_config::ContainerdFiles files{node, path, *release};
      auto config = runtime_config::read_containerd(node, files, *release);
      const auto is_newer = [bound_at = fs::last_write_time(socket)](const std::string& file) {
        return fs::last_write_time(file) > bound_at;
      };
      // A drop-in that was removed or renamed shows only in the time of its folder.
      const auto has_newer_folder = [&](const std::string& pattern) {
        const std::string folder = parent_of(pattern);
        return folder != parent_of(path) && node.exists(folder) && is_newer(folder);
      };
      if (node.resolve(config.socket) == node.resolve(socket) &&
          std::ranges::none_of(files.paths, is_newer) &&
          std::ranges::none_of(files.import_patterns, has_newer_folder)) {
        return config;
      }
    } catch (const std::runtime_error& error) {
      telemetry::log::debug("cannot read containerd's configuration", {{"error", error.what()}});
    }
  }
  return std::nullopt;
}

}  // namespace pulld::runtime

#include "configuration.hpp"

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

std::vector<std::string> likely_files(const std::string& socket) {
  const std::vector<std::string> command = command_of_server(socket);
  for (std::size_t i = 1; i < command.size(); ++i) {
    if (command[i].starts_with("--config=")) return {command[i].substr(command[i].find('=') + 1)};
    if (command[i - 1] == "--config" || command[i - 1] == "-c") return {command[i]};
  }
  return {"/etc/containerd/config.toml", "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
          "/var/lib/rancher/rke2/agent/etc/containerd/config.toml"};
}

}  // namespace

std::optional<runtime_config::ContainerdConfig> find_containerd_config(const std::string& socket,
                                                                       const std::string& version) {
  const auto release = runtime_config::find_version(version);
  if (!release) return std::nullopt;
  for (const std::string& path : likely_files(socket)) {
    try {
      const Tree node{"/"};
      if (!node.exists(path)) continue;
      const runtime_config::ContainerdFiles files{node, path};
      auto config = runtime_config::read_containerd(node, files, *release);
      const auto is_newer = [bound_at = fs::last_write_time(socket)](const std::string& file) {
        return fs::last_write_time(file) > bound_at;
      };
      if (node.resolve(config.socket) == node.resolve(socket) &&
          std::ranges::none_of(files.paths, is_newer)) {
        return config;
      }
    } catch (const std::runtime_error& error) {
      telemetry::log::debug("cannot read containerd's configuration", {{"error", error.what()}});
    }
  }
  return std::nullopt;
}

}  // namespace pulld::runtime

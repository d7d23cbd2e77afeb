#include "support/needs.hpp"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <stdexcept>

namespace pulld::test {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<Path> if_executable(const Path& path) {
  if (::access(path.c_str(), X_OK) != 0 || std::filesystem::is_directory(path)) return {};
  return std::filesystem::absolute(path);
}

}  // namespace

std::optional<Path> find_tool(const std::string& name) {
  if (name == "kubelet" && !variable("KUBELET").empty()) return if_executable(variable("KUBELET"));
  if (name.find('/') != std::string::npos) return if_executable(name);
  std::istringstream folders{variable("PATH") + ":/usr/sbin:/sbin"};
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (auto path = if_executable(Path{folder} / name)) return path;
  }
  return {};
}

bool have(const std::vector<std::string>& needs, const std::string& purpose) {
  std::string missing;
  for (const auto& need : needs) {
    const bool met = need == "root" ? ::geteuid() == 0 : find_tool(need).has_value();
    if (!met) missing += (missing.empty() ? "" : ", ") + need;
  }
  if (!missing.empty()) leave_out(purpose, "needs " + missing);
  return missing.empty();
}

void leave_out(const std::string& purpose, const std::string& reason) {
  if (variable("CI") == "true") {
    throw std::runtime_error("CI may leave nothing out: " + purpose + " (" + reason + ")");
  }
  std::cout << "LEFT OUT: " << purpose << " (" << reason << ")\n" << std::flush;
}

}  // namespace pulld::test

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fake_api_server.hpp"
#include "fake_pulld.hpp"
#include "support/process.hpp"

namespace pulld::test {

// A pod in the namespace "shop", named "pod-UID". The last two are further fields, each with a
// comma in front.
std::string pod_json(const std::string& uid, const std::string& image,
                     const std::string& metadata = "", const std::string& spec = "");
std::string event_line(const std::string& type, const std::string& object);
std::string list_json(const std::vector<std::string>& pods, const std::string& version);

// pulld-watch between a fake API server and a fake pulld, in a folder of its own.
struct WatchRig {
  WatchRig();

  // Both are YAML fields in flow style. The cluster's go beside the authority.
  void write_kubeconfig(const std::string& user, std::string cluster = "") const;
  void write_script(const std::string& name, const std::string& body) const;

  void start(const std::vector<std::string>& flags = {"--node-name", "node"},
             Environment environment = {});
  // Starts it and answers its list. Returns the watch, once pulld has heard "listed".
  Exchange start_watching(const std::vector<std::string>& pods = {});
  Exchange answer_list(const std::vector<std::string>& pods, const std::string& version = "10");

  [[nodiscard]] std::string log() const { return read_file(dir / "log"); }
  void await_log(const std::string& text) const;

  TempDir dir;
  FakeApiServer api;
  std::optional<FakePulld> pulld{dir / "pulld.sock"};
  std::optional<Process> process;
};

}  // namespace pulld::test

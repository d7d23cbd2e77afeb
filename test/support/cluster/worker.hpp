#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/cluster/cluster.hpp"
#include "support/node/node.hpp"

namespace pulld::test {

// A Node whose kubelet joins a cluster, and on request pulld-watch.
class Worker : public Node {
 public:
  explicit Worker(const Cluster& cluster);
  ~Worker();

  // The kubelet and pulld-watch will run this shell script as the credential provider of the images
  // that match. Call it before either starts.
  void install_credential_provider(const std::string& match, const std::string& script);

  // As start_kubelet(). Returns once the node is registered, too.
  void join(const std::string& config);

  // These need start_pulld(). start_watch() replaces a running pulld-watch with kill -9.
  void start_watch();
  void kill_watch() { watch_.reset(); }
  [[nodiscard]] Process& watch() { return watch_.value(); }
  [[nodiscard]] Path watch_log_file() const { return dir() / "pulld-watch.log"; }
  // Whether pulld hears from a pulld-watch that sees the API server.
  [[nodiscard]] bool is_watched();

  // Each as "NAMESPACE/POD/CONTAINER".
  [[nodiscard]] std::set<std::string> running_containers();

 private:
  const Cluster& cluster_;
  std::vector<std::string> shared_flags_;  // Those that the kubelet and pulld-watch both take.
  std::optional<Process> watch_;
};

}  // namespace pulld::test

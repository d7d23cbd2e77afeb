#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/cri_client.hpp"
#include "support/node/registry.hpp"
#include "support/process.hpp"
#include "support/pulld.hpp"

namespace pulld::test {

struct NodeOptions {
  Bytes storage_bytes = 8 * gibibyte;  // The size of the tmpfs that holds the images.
  Path storage_parent;                 // Keeps them in this folder instead.
  std::string containerd_toml;         // Further tables for its config file.
};

struct Pod {
  std::string name;
  std::string image;
  std::string pod_namespace = "default";
};

// If $PULLD_LOGS names a folder, this appends the log to the file of the same name there.
void keep_log(const Path& log);

// Throws, with the end of the log, if the server exits or is never up.
void wait_until_up(Process& server, const Path& log, const std::function<bool()>& up);

// A throw-away worker node: the containerd on PATH, and on request pulld and a kubelet. It needs
// isolate(), and only one node at a time can run a kubelet. Worker joins one to a cluster.
class Node {
 public:
  // Starts containerd.
  explicit Node(const NodeOptions& options = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  [[nodiscard]] const Path& dir() const { return dir_.path(); }

  // Lets containerd speak plain HTTP to a registry, given as host and port.
  void trust(const std::string& host);
  void start_containerd();
  void stop_containerd(int signal_number = SIGKILL);
  void signal_containerd(int signal_number) { containerd_.value().signal(signal_number); }
  [[nodiscard]] CriClient& runtime() { return runtime_; }
  [[nodiscard]] Path runtime_socket() const { return dir_ / "containerd.sock"; }
  [[nodiscard]] Path containerd_config() const { return dir_ / "containerd.toml"; }
  [[nodiscard]] Path hosts_dir() const { return dir_ / "certs.d"; }
  [[nodiscard]] Path storage_dir() const { return storage_ ? storage_->path() : dir_ / "storage"; }
  // Such as "1.6.20".
  [[nodiscard]] std::string containerd_version();

  // These act on containerd's namespace for Kubernetes.
  [[nodiscard]] std::set<std::string> image_records();
  [[nodiscard]] std::set<std::string> leases();
  void create_lease(const std::string& id, const std::map<std::string, std::string>& labels = {});
  // The bytes of all unfinished downloads.
  [[nodiscard]] Bytes partial_bytes();
  // Of the file system that holds the images.
  [[nodiscard]] Bytes used_bytes() const;
  // Returns once containerd has freed all that no image or lease holds.
  void collect_garbage();

  // `config` is as in PulldOptions.
  Pulld& start_pulld(const std::string& config = {});
  [[nodiscard]] Pulld& pulld() { return pulld_.value(); }

  // A whole KubeletConfiguration that works on this node, and says nothing about pulls.
  [[nodiscard]] std::string kubelet_config() const;
  // The further lines that hand the kubelet's pulls to this node's pulld.
  [[nodiscard]] std::string hand_over();
  // Adds these YAML lines to kubelet_config(). Returns once the kubelet has run a first pod.
  void start_kubelet(const std::string& config = {});
  // The same, for a caller that has its own --config and other flags.
  void start_kubelet_with(const std::vector<std::string>& flags);
  void stop_kubelet();
  void signal_kubelet(int signal_number) { kubelet_.value().signal(signal_number); }
  [[nodiscard]] std::string kubelet_log() const { return read_file(dir_ / "kubelet.log"); }

  // A static pod. Its image must be runnable.
  void add_pod(const Pod& pod);
  void remove_pod(const std::string& name);
  // The names of the pods whose container runs.
  [[nodiscard]] std::set<std::string> running_pods();

 private:
  void write_containerd_config(const std::string& extra);
  std::string ask_containerd(const std::string& method, const std::string& request = {});
  void keep_logs();

  TempDir dir_;
  std::optional<TempDir> storage_;
  Registry pause_registry_;  // Apart from the test's own, whose counters it would disturb.
  int kubelet_starts_ = 0;
  CriClient runtime_;
  std::optional<Process> containerd_;
  std::optional<Pulld> pulld_;
  std::optional<Process> kubelet_;
};

}  // namespace pulld::test

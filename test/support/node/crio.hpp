#pragma once

#include <memory>
#include <optional>
#include <string>

#include "support/node/registry.hpp"
#include "support/process.hpp"

namespace pulld::test {

struct CrioOptions {
  Path socket;
  Path temporary_dir;  // Where its downloads go.
  // What it calls that folder. Whoever is to see them needs the folder under this name.
  Path temporary_dir_name = temporary_dir;
};

class FakeCrio;

// CRI-O's image service, pulling from one test registry, which is also where it looks for short
// names. It is the real `crio` if that and `pinns` are on PATH, which needs root, and otherwise a
// fake. The same tests run on both, which keeps the fake faithful.
class Crio {
 public:
  Crio(const Registry& registry, const CrioOptions& options);
  Crio(const Crio&) = delete;
  Crio& operator=(const Crio&) = delete;
  ~Crio();

  // As /etc/containers/registries.conf has to be for this CRI-O.
  [[nodiscard]] std::string registries_conf() const;
  // Leaves the file that the kubelet's credential provider writes before each pull.
  void leave_login(const std::string& name, const std::string& login) const;
  // Gives the namespace a signature policy of its own, which no image meets.
  void add_strict_policy(const std::string& pod_namespace) const;

 private:
  void start_real(const CrioOptions& options);

  std::string registry_host_;
  TempDir dir_;
  std::optional<Process> real_;
  std::unique_ptr<FakeCrio> fake_;
};

}  // namespace pulld::test

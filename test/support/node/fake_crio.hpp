#pragma once

#include <list>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "support/descriptor.hpp"
#include "support/fake_runtime.hpp"
#include "support/node/crio.hpp"

namespace pulld::test {

// The name under which CRI-O looks for a namespace's login to a repository.
std::string login_file(const std::string& pod_namespace, const std::string& repository);

// Pulls as CRI-O 1.34 does, as far as that shows from outside: the staging folder and its files,
// the single-use login, the two-part errors, and /config beside gRPC. It keeps no layers, and does
// not wait between its own tries after a 429.
class FakeCrio {
 public:
  FakeCrio(std::string registry_host, CrioOptions options, const Path& dir);
  FakeCrio(const FakeCrio&) = delete;
  FakeCrio& operator=(const FakeCrio&) = delete;
  ~FakeCrio();

 private:
  void accept_all();
  void serve(const Descriptor& client) const;
  void pull(RuntimeCall& call);
  [[nodiscard]] std::string take_login(const RuntimeCall& call,
                                       const std::string& repository) const;

  std::string registry_host_;
  CrioOptions options_;
  Path auth_dir_;
  Path policy_dir_;
  std::mutex mutex_;
  std::set<std::string> images_;
  std::list<std::jthread> pulls_;
  FakeRuntime grpc_;
  Descriptor listener_;
  std::jthread acceptor_;
};

}  // namespace pulld::test

#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <utility>

namespace pulld::runtime {

// Follows the logins that the kubelet's credential provider leaves for CRI-O in one namespace's
// name. CRI-O takes the file away when an attempt starts, and only a new call from the kubelet
// brings another. No file is opened.
class SingleUseLogin {
 public:
  SingleUseLogin(std::string auth_dir, std::string pod_namespace)
      : auth_dir_{std::move(auth_dir)}, pod_namespace_{std::move(pod_namespace)} {}

  void before_attempt();
  // Call as soon as CRI-O is known to have begun the attempt, as it takes others' files too.
  void attempt_began();
  // An attempt that an earlier pulld sent has used one, whose file is not known.
  void used_earlier() { used_.emplace("", 0); }

  [[nodiscard]] bool is_used() const { return !used_.empty(); }
  // An attempt has used one, and no new one has come.
  [[nodiscard]] bool is_missing() const;

 private:
  using Files = std::map<std::string, ino_t>;
  [[nodiscard]] Files list() const;

  std::string auth_dir_;
  std::string pod_namespace_;
  Files before_;
  Files used_;
};

}  // namespace pulld::runtime

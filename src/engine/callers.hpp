#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "pulld/engine/engine.hpp"

namespace pulld::engine {

struct Caller {
  Submission submission;                       // Without its request and its trace.
  std::shared_ptr<const std::string> request;  // As it came, which is what the rules judge.
  runtime::Attempt attempt;
  rpc::Respond respond;
  std::optional<std::string> outage_of;  // See Admission.
  scheduler::Priority priority = scheduler::Priority::normal;
  std::string pod_uid;
  bool served_before = false;  // By an attempt of the pulld before this one.
};

// The callers that have no answer yet, by id and by pod.
class Callers {
 public:
  using Id = scheduler::CallerId;

  void add(Id id, Caller caller) {
    if (!caller.pod_uid.empty()) by_pod_[caller.pod_uid].insert(id);
    by_id_.emplace(id, std::move(caller));
  }

  std::optional<Caller> take(Id id) {
    auto taken = by_id_.extract(id);
    if (!taken) return std::nullopt;
    if (const auto pod = by_pod_.find(taken.mapped().pod_uid); pod != by_pod_.end()) {
      pod->second.erase(id);
      if (pod->second.empty()) by_pod_.erase(pod);
    }
    return std::move(taken.mapped());
  }

  [[nodiscard]] Caller* find(Id id) {
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : &found->second;
  }
  [[nodiscard]] const Caller& at(Id id) const { return by_id_.at(id); }
  [[nodiscard]] const std::unordered_map<Id, Caller>& all() const { return by_id_; }

  [[nodiscard]] std::vector<Id> of_pod(const std::string& uid) const {
    const auto pod = by_pod_.find(uid);
    return pod == by_pod_.end() ? std::vector<Id>{}
                                : std::vector<Id>{pod->second.begin(), pod->second.end()};
  }

 private:
  std::unordered_map<Id, Caller> by_id_;
  std::map<std::string, std::set<Id>> by_pod_;
};

}  // namespace pulld::engine

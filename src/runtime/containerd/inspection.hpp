#pragma once

#include <functional>
#include <memory>
#include <string>

#include "api.hpp"
#include "tracker.hpp"

namespace pulld::runtime {

// One inspection of one pull. It lists the pull's lease, and then asks containerd whatever the
// tracker needs to know.
class Inspection : public std::enable_shared_from_this<Inspection> {
 public:
  // `finished` runs once, when no call of this inspection is left unanswered.
  Inspection(Containerd& containerd, std::shared_ptr<Tracker> tracker, AttemptState state,
             rpc::Deadline deadline, std::function<void()> finished);

  void start(const std::string& lease);
  // The node's ingests, or null if they could not be listed.
  void give_ingests(std::shared_ptr<const Ingests> ingests);
  // Asks nothing more. The tracker still learns of the blobs in answers that are on their way.
  void abandon() { abandoned_ = true; }

  // Whether the tracker is up to date.
  [[nodiscard]] bool succeeded() const { return succeeded_; }
  [[nodiscard]] bool lease_holds_something() const { return lease_holds_something_; }

 private:
  void listed();
  void ask();
  void look_up(const std::string& digest, const std::function<void()>& answered);
  void read(const std::string& digest);
  void note_failure(const std::string& digest, const rpc::Status& status);

  Containerd& containerd_;
  std::shared_ptr<Tracker> tracker_;
  AttemptState state_;
  rpc::Deadline deadline_;
  std::function<void()> finished_;

  int lists_left_ = 2;
  Holdings holdings_;
  std::shared_ptr<const Ingests> ingests_;
  bool lease_holds_something_ = false;
  bool failed_ = false;
  bool succeeded_ = false;
  bool abandoned_ = false;
};

}  // namespace pulld::runtime

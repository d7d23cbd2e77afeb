#include "inspection.hpp"

#include <utility>
#include <vector>

#include "when_all.hpp"

namespace pulld::runtime {

Inspection::Inspection(Containerd& containerd, std::shared_ptr<Tracker> tracker, AttemptState state,
                       rpc::Deadline deadline, std::function<void()> finished)
    : containerd_{containerd},
      tracker_{std::move(tracker)},
      state_{state},
      deadline_{deadline},
      finished_{std::move(finished)} {}

void Inspection::start(const std::string& lease) {
  auto answered = [self = shared_from_this()](const rpc::Status& status, Holdings holdings) {
    self->failed_ = self->failed_ || !status.ok();
    self->lease_holds_something_ = !holdings.empty();
    self->holdings_ = std::move(holdings);
    self->listed();
  };
  containerd_.holdings(lease, deadline_, std::move(answered));
}

void Inspection::give_ingests(std::shared_ptr<const Ingests> ingests) {
  failed_ = failed_ || !ingests;
  ingests_ = std::move(ingests);
  listed();
}

void Inspection::listed() {
  if (--lists_left_ > 0) return;
  if (!failed_ && !abandoned_) tracker_->see(std::move(holdings_), std::move(ingests_), state_);
  ask();
}

// In most inspections the tracker has no question, and this goes straight on to the end.
void Inspection::ask() {
  if (!failed_ && !abandoned_) {
    if (const std::vector<std::string> digests = tracker_->lookups(); !digests.empty()) {
      const auto answered = when_all(digests.size(), [self = shared_from_this()] { self->ask(); });
      for (const std::string& digest : digests) look_up(digest, answered);
      return;
    }
    if (const auto digest = tracker_->next_read()) return read(*digest);
    succeeded_ = true;
  }
  std::exchange(finished_, nullptr)();
}

void Inspection::look_up(const std::string& digest, const std::function<void()>& answered) {
  auto learn = [self = shared_from_this(), digest, answered](const rpc::Status& status,
                                                             BlobInfo info) {
    if (status.ok()) {
      self->tracker_->learn_info(digest, std::move(info));
    } else if (status.code == rpc::Code::not_found && !self->abandoned_) {
      self->tracker_->learn_info(digest, std::nullopt);
    } else {
      self->note_failure(digest, status);
    }
    answered();
  };
  containerd_.blob_info(digest, deadline_, std::move(learn));
}

void Inspection::read(const std::string& digest) {
  auto learn = [self = shared_from_this(), digest](const rpc::Status& status,
                                                   const std::string& content) {
    if (status.ok()) {
      self->tracker_->learn_content(digest, content);
    } else {
      self->note_failure(digest, status);
    }
    self->ask();
  };
  containerd_.read_blob(digest, deadline_, std::move(learn));
}

void Inspection::note_failure(const std::string& digest, const rpc::Status& status) {
  if (status.disconnected || status.code == rpc::Code::deadline_exceeded) {
    failed_ = true;
  } else if (!abandoned_) {
    tracker_->postpone(digest);
  }
}

}  // namespace pulld::runtime

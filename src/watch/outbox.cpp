#include "outbox.hpp"

#include <utility>

#include "proto/watch.pb.h"

namespace pulld::watch {
namespace {

constexpr std::size_t most_uids = limits::watched_pods + limits::watched_live_pods;

void copy_pairs(const Pairs& pairs, google::protobuf::RepeatedPtrField<v1::Pair>& field) {
  for (const auto& [key, value] : pairs) {
    v1::Pair& pair = *field.Add();
    pair.set_key(key);
    pair.set_value(value);
  }
}

void copy_pod(const PodDigest& digest, v1::Pod& pod) {
  pod.set_uid(digest.id.uid);
  pod.set_pod_namespace(digest.id.pod_namespace);
  pod.set_name(digest.id.name);
  pod.set_priority(digest.needs.priority);
  for (const NeededImage& needed : digest.needs.images) {
    v1::Image& image = *pod.add_images();
    image.set_name(needed.name);
    image.set_always(needed.always);
  }
  copy_pairs(digest.needs.labels, *pod.mutable_labels());
  copy_pairs(digest.needs.annotations, *pod.mutable_annotations());
}

std::string take_front(std::deque<std::string>& queue) {
  std::string front = std::move(queue.front());
  queue.pop_front();
  return front;
}

}  // namespace

void Outbox::pod_changed(const std::string& uid) {
  if (!queued_uids_.insert(uid).second) return;
  uids_.push_back(uid);
  // Only pods that went while pulld was away can fill it, and the next stream adds the rest again.
  if (uids_.size() > most_uids) {
    queued_uids_.erase(take_front(uids_));
  }
}

void Outbox::state_changed(const WatchState& state) {
  state_ = state;
  state_is_news_ = true;
}

void Outbox::answer(std::uint64_t query, const FoundLogins& found) {
  v1::FromWatch message;
  v1::Logins& logins = *message.mutable_logins();
  logins.set_query(query);
  logins.set_problem(found.problem);
  for (const Login& each : found.logins) {
    v1::Login& login = *logins.add_logins();
    login.set_username(each.username);
    login.set_password(each.password);
    login.set_from_pod_secret(!each.for_any_pod);
  }
  answers_.push_back(message.SerializeAsString());
}

void Outbox::start_over() {
  answers_.clear();
  queued_uids_.clear();
  const std::deque<std::string> untold = std::exchange(uids_, {});
  const std::vector<std::string> known = pods_.uids_to_tell();
  for (const std::string& uid : known) pod_changed(uid);
  // What is left are pods that went while there was no stream. The newest matter most.
  for (auto uid = untold.rbegin(); uid != untold.rend() && uids_.size() < most_uids; ++uid) {
    pod_changed(*uid);
  }
  state_is_news_ = true;
}

std::optional<std::string> Outbox::take() {
  if (!answers_.empty()) return take_front(answers_);
  v1::FromWatch message;
  if (!uids_.empty()) {
    const std::string uid = take_front(uids_);
    queued_uids_.erase(uid);
    if (const PodDigest* pod = pods_.live(uid)) {
      copy_pod(*pod, *message.mutable_pod());
    } else {
      message.set_gone_uid(uid);
    }
  } else if (std::exchange(state_is_news_, false)) {
    message.mutable_state()->set_listed(state_.listed);
    message.mutable_state()->set_problem(state_.problem);
  } else {
    return std::nullopt;
  }
  return message.SerializeAsString();
}

}  // namespace pulld::watch

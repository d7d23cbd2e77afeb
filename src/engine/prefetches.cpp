#include "prefetches.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "layer_hold.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::engine {

struct Prefetches::Fetch {
  enum class State { idle, looking_up, ready, running, fetched, over };

  std::shared_ptr<const PodNeeds> pod;  // Without its images.
  NeededImage image;
  std::string name;  // Normalised, once it has started.
  State state = State::idle;
  int stops = 0;
  bool is_private = false;
  std::vector<Login> logins;  // Those not tried yet.
  std::optional<scheduler::CallerId> caller;
  std::optional<LayerHold> hold;
};

template <class Then>
auto Prefetches::unless_stopped(const FetchPtr& fetch, Then then) {
  return [weak = std::weak_ptr{fetch}, stops = fetch->stops, then](auto&& result) {
    const FetchPtr same = weak.lock();
    if (same && same->stops == stops) then(same, std::forward<decltype(result)>(result));
  };
}

// A pod's fetches are submitted in order, so one that is being looked up holds back the later ones.
// They are released when its lookup ends, even if the fetch itself has been stopped meanwhile.
template <class Then>
auto Prefetches::after_lookup(const FetchPtr& fetch, Then then) {
  return [this, pod = fetch->pod, step = unless_stopped(fetch, then)](auto&& result) {
    step(std::forward<decltype(result)>(result));
    submit_ready(pod->uid);
  };
}

void Prefetches::want(const PodNeeds& pod) {
  const auto shared =
      std::make_shared<const PodNeeds>(PodNeeds{pod.uid, pod.pod_namespace, pod.sandbox});
  std::vector<FetchPtr> before = std::exchange(pods_[pod.uid], {});
  std::vector<FetchPtr> fetches;
  for (const NeededImage& image : pod.images) {
    if (fetches.size() == limits::prefetches_per_pod) break;
    const auto known = std::ranges::find_if(
        before, [&image](const FetchPtr& fetch) { return fetch->image.name == image.name; });
    fetches.push_back(known != before.end() ? *known : std::make_shared<Fetch>());
    if (known != before.end()) before.erase(known);
    fetches.back()->pod = shared;
    fetches.back()->image = image;
  }
  pods_[pod.uid] = fetches;
  if (fetches.empty()) pods_.erase(pod.uid);
  for (const FetchPtr& fetch : before) stop(*fetch);
  for (const FetchPtr& fetch : fetches) start(fetch);
}

void Prefetches::give_up(const std::string& pod_uid) {
  const auto pod = pods_.find(pod_uid);
  if (pod == pods_.end()) return;
  for (const FetchPtr& fetch : pod->second) {
    ++fetch->stops;
    fetch->state = Fetch::State::over;
    fetch->caller.reset();
    fetch->logins.clear();
    fetch->hold.reset();
  }
}

void Prefetches::forget(const std::string& pod_uid) {
  want({.uid = pod_uid});
}

void Prefetches::enable(bool enabled) {
  if (std::exchange(enabled_, enabled) == enabled) return;
  for (const auto& [uid, fetches] : pods_) {
    if (enabled) {
      for (const FetchPtr& fetch : fetches) start(fetch);
      continue;
    }
    // The last go first, or a freed slot would start one only to stop it.
    std::for_each(fetches.rbegin(), fetches.rend(),
                  [this](const FetchPtr& fetch) { stop(*fetch); });
  }
}

Prefetches::Head Prefetches::hand_over(const std::string& pod_uid, const std::string& name) {
  Head head;
  if (const auto pod = pods_.find(pod_uid); pod != pods_.end()) {
    for (const FetchPtr& fetch : pod->second) {
      if (fetch->name != name) continue;
      head.fetched |=
          fetch->state == Fetch::State::fetched && fetch->hold && fetch->hold->has_layers();
      if (fetch->caller && head.caller) continue;
      if (fetch->caller) head.caller = std::exchange(fetch->caller, {});
      ++fetch->stops;
      fetch->state = Fetch::State::over;
      fetch->logins.clear();
    }
  }
  head.is_own = head.caller.has_value();
  // Here a second pull would fetch every byte again, and all that is fetched ahead is for any pod.
  if (head.is_own || runtime_.backend().can_keep_private()) return head;
  for (const auto& [uid, fetches] : pods_) {
    for (const FetchPtr& fetch : fetches) {
      if (fetch->caller && fetch->name == name) head.caller = fetch->caller;
    }
  }
  return head;
}

void Prefetches::stop(Fetch& fetch) {
  ++fetch.stops;
  using enum Fetch::State;
  if (fetch.state != fetched && fetch.state != over) fetch.state = idle;
  fetch.logins.clear();
  if (const auto caller = std::exchange(fetch.caller, {})) host_.withdraw(*caller);
}

// CRI-O's prefetches name no namespace, so that they cannot use up or borrow its single-use login.
// They would then pass by its signature policy too.
bool Prefetches::has_own_signature_policy(const std::string& pod_namespace) const {
  const runtime::Backend& backend = runtime_.backend();
  if (!backend.reads_registries_conf()) return false;
  if (!backend.crio || backend.crio->policy_dir.empty()) return true;
  std::error_code error;
  return std::filesystem::exists(backend.crio->policy_dir + "/" + pod_namespace + ".json", error) ||
         error;
}

void Prefetches::start(const FetchPtr& fetch) {
  if (!enabled_ || fetch->state != Fetch::State::idle) return;
  const std::string request = make_pull_request(fetch->image.name, fetch->pod->sandbox);
  const Admission admission = host_.preview({.request = request, .prefetch = true});
  const bool refused = admission.violation && admission.violation->enforced;
  if (admission.name.empty() || refused || has_own_signature_policy(fetch->pod->pod_namespace)) {
    fetch->state = Fetch::State::over;
    return;
  }
  fetch->name = admission.name;
  fetch->state = Fetch::State::looking_up;
  auto found = [this](const FetchPtr& same, const std::optional<std::string>& image_id) {
    // To remove a new image's record would take the name from the image that has it now.
    same->is_private = runtime_.backend().can_keep_private() && !image_id;
    if (!image_id || same->image.always) return ask_logins(same);
    same->state = Fetch::State::over;
  };
  runtime_.find_image(request, after_lookup(fetch, found));
}

void Prefetches::ask_logins(const FetchPtr& fetch) {
  auto answered = [](const FetchPtr& same, Logins found) {
    same->logins = std::move(found.logins);
    same->state = found.answered ? Fetch::State::ready : Fetch::State::idle;
  };
  host_.find_logins(fetch->image.name, fetch->pod->uid, after_lookup(fetch, answered));
}

// The lookups end in any order, and the scheduler takes the order of arrival for that of need.
void Prefetches::submit_ready(const std::string& pod_uid) {
  const auto pod = pods_.find(pod_uid);
  if (pod == pods_.end()) return;
  for (const FetchPtr& fetch : pod->second) {
    if (fetch->state == Fetch::State::looking_up) return;
    if (fetch->state == Fetch::State::ready) choose_logins(fetch);
  }
}

void Prefetches::choose_logins(const FetchPtr& fetch) {
  std::vector<Login> logins = std::exchange(fetch->logins, {});
  const bool has_leases = runtime_.backend().can_keep_private();
  const bool had_secret = std::ranges::any_of(logins, &Login::from_pod_secret);
  if (!fetch->is_private) std::erase_if(logins, std::mem_fn(&Login::from_pod_secret));
  // An image that is on the node is seldom worth a try that is likely to be refused.
  const bool is_long_shot = has_leases && had_secret && logins.empty();
  // Without leases, a second pull of one image would fetch every byte again.
  if (is_long_shot || host_.is_wanted(fetch->name, has_leases ? &fetch->pod->uid : nullptr)) {
    fetch->state = Fetch::State::over;
    return;
  }
  logins.resize(std::min(logins.size(), limits::logins_per_prefetch));
  fetch->logins = std::move(logins);
  fetch->state = Fetch::State::running;
  if (fetch->is_private && !fetch->hold) fetch->hold.emplace(runtime_, fetch->name);
  submit(fetch);
}

void Prefetches::submit(const FetchPtr& fetch) {
  std::vector<Login>& logins = fetch->logins;
  Submission submission{
      .request = make_pull_request(fetch->image.name, fetch->pod->sandbox,
                                   logins.empty() ? nullptr : &logins.front()),
      .prefetch = true,
      .secrecy = fetch->is_private ? privacy::Secrecy::kept : privacy::Secrecy::none,
      .from_cri = false};
  if (!logins.empty()) logins.erase(logins.begin());
  auto answered = [this](const FetchPtr& same, const rpc::Reply& reply) {
    ++same->stops;
    same->caller.reset();
    if (!same->logins.empty() && is_refusal_of_login(reply.status)) return submit(same);
    same->logins.clear();
    same->state = reply.status.ok() ? Fetch::State::fetched : Fetch::State::over;
    if (!reply.status.ok()) same->hold.reset();
  };
  const int stops = fetch->stops;
  const scheduler::CallerId caller =
      host_.submit(std::move(submission), unless_stopped(fetch, answered));
  // A refusal comes before submit returns.
  if (fetch->stops == stops) fetch->caller = caller;
}

}  // namespace pulld::engine

#include "inspector.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "pulld/runtime/classify.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;
using scheduler::PullId;

constexpr Duration round_patience = 3s;
// Once one pull's inspection is done, a round waits this long for the others.
constexpr Duration straggler_patience = 500ms;
// A caller waits for the list of ingests before a pull, and for the inspection after it.
constexpr Duration caller_patience = 250ms;

// Most layers are unpacked before the first measurement is due. It would only slow them.
constexpr Duration first_measurement = 3s;
constexpr Duration measurement_period = 1s;
// So that containerd spends at most a fifth of the time walking the tree for us.
constexpr int measurement_rest = 4;
constexpr Duration measurement_patience = 1min;

bool any_moved(const Ingests& before, const Ingests& after) {
  return std::any_of(after.begin(), after.end(), [&before](const auto& entry) {
    const auto earlier = before.find(entry.first);
    return earlier != before.end() && earlier->second.offset < entry.second.offset;
  });
}

std::shared_ptr<const Ingests> share(const rpc::Status& status, Ingests ingests) {
  return status.ok() ? std::make_shared<const Ingests>(std::move(ingests)) : nullptr;
}

}  // namespace

Inspector::Inspector(boost::asio::io_context& io, Containerd& containerd, const Leases& leases)
    : containerd_{containerd}, leases_{leases}, round_timer_{io} {}

void Inspector::watch(PullId pull, std::function<void()> ready) {
  const auto tracker = std::make_shared<Tracker>(WallTime::clock::now());
  watched_[pull] = std::make_shared<Watched>(Watched{.tracker = tracker});
  auto listed = [tracker, ready = std::move(ready)](const rpc::Status& status, Ingests ingests) {
    if (status.ok()) tracker->learn_initial_ingests(std::move(ingests));
    ready();
  };
  containerd_.ingests(within(caller_patience), std::move(listed));
}

void Inspector::forget(PullId pull) {
  watched_.erase(pull);
}

void Inspector::runtime_changed(const Backend& backend) {
  attribution_ = is_known_to_honour_leases(backend.containerd_version) ? Attribution::works
                                                                       : Attribution::untested;
  earlier_ingests_.reset();
}

void Inspector::inspect(const std::vector<PullId>& pulls, ProgressSource::Inspected done) {
  rounds_.push_back(std::make_shared<Round>(Round{.pulls = pulls, .done = std::move(done)}));
  if (rounds_.size() == 1) start_round();
}

bool Inspector::can_inspect(PullId pull) const {
  const Leases::Lease* lease = leases_.find(pull);
  return lease != nullptr && lease->state == Leases::State::held;
}

void Inspector::inspect_last(PullId pull, AttemptState state, LastInspected done) {
  const std::shared_ptr<Watched> watched = watched_.at(pull);
  const rpc::Deadline deadline = within(caller_patience);
  auto finished = [this, pull, watched, done = std::move(done)] {
    watched->ending = false;
    const Inspection& inspection = *watched->latest;
    if (inspection.lease_holds_something()) attribution_ = Attribution::works;
    if (!inspection.succeeded() || attribution_ == Attribution::doubtful) return done(std::nullopt);
    scheduler::Progress progress = watched->tracker->report(WallTime::clock::now());
    if (!progress.visible) return done(std::nullopt);
    progress.pull = pull;
    done(std::move(progress));
  };
  watched->ending = true;
  const auto inspection = begin(*watched, leases_.find(pull)->id, state, deadline, finished);
  containerd_.ingests(deadline, [inspection](const rpc::Status& status, Ingests ingests) {
    inspection->give_ingests(share(status, std::move(ingests)));
  });
}

std::set<std::string> Inspector::layer_digests(PullId pull) const {
  return watched_.at(pull)->tracker->layer_digests();
}

void Inspector::note_emptied(PullId pull, const std::string& digest) {
  const auto found = watched_.find(pull);
  if (found != watched_.end()) found->second->tracker->learn_emptied(digest);
}

// A tracker serves one inspection at a time, so a new one takes over from the last.
std::shared_ptr<Inspection> Inspector::begin(Watched& watched, const std::string& lease,
                                             AttemptState state, rpc::Deadline deadline,
                                             std::function<void()> finished) {
  if (watched.latest) watched.latest->abandon();
  watched.latest = std::make_shared<Inspection>(containerd_, watched.tracker, state, deadline,
                                                std::move(finished));
  watched.latest->start(lease);
  return watched.latest;
}

void Inspector::start_round() {
  const std::shared_ptr<Round> round = rounds_.front();
  const rpc::Deadline deadline = within(round_patience);
  for (const PullId pull : round->pulls) {
    const Leases::Lease* lease = leases_.find(pull);
    if (lease == nullptr || lease->state == Leases::State::failed) {
      round->members.push_back({.pull = pull});
      continue;
    }
    const std::shared_ptr<Watched> watched = watched_.at(pull);
    // It has yet to be sent, or has just ended, so it is neither silent nor out of sight.
    if (lease->state == Leases::State::creating || watched->ending) continue;
    ++round->unfinished;
    round->members.push_back({pull, watched,
                              begin(*watched, lease->id, AttemptState::running, deadline,
                                    [this, round] { member_finished(round); })});
  }
  if (round->unfinished == 0) return round_timer_.after({}, [this] { finish_round(); });
  containerd_.ingests(deadline, [round](const rpc::Status& status, Ingests ingests) {
    round->ingests = share(status, std::move(ingests));
    for (const Member& member : round->members) {
      if (member.inspection) member.inspection->give_ingests(round->ingests);
    }
  });
}

void Inspector::member_finished(const std::shared_ptr<Round>& round) {
  if (rounds_.empty() || rounds_.front() != round) return;
  if (--round->unfinished == 0) return finish_round();
  if (!round_timer_.due()) round_timer_.after(straggler_patience, [this] { finish_round(); });
}

void Inspector::finish_round() {
  round_timer_.cancel();
  const std::shared_ptr<Round> round = std::move(rounds_.front());
  rounds_.pop_front();
  check_attribution(*round);
  // Idle times are taken here, at the instant that the scheduler hears of them.
  const WallTime wall_now = WallTime::clock::now();
  const Instant now = Instant::clock::now();
  std::vector<scheduler::Progress> reports;
  for (const Member& member : round->members) {
    // Its attempt has ended meanwhile, and the last inspection speaks for it.
    if (member.watched && member.watched->latest != member.inspection) continue;
    scheduler::Progress& progress = reports.emplace_back();
    if (member.watched && member.inspection->succeeded() && attribution_ != Attribution::doubtful) {
      progress = member.watched->tracker->report(wall_now);
      measure_unpacking(member.watched, now);
    } else {
      progress.visible = false;
    }
    progress.pull = member.pull;
  }
  if (!rounds_.empty()) start_round();
  round->done(reports);
}

void Inspector::check_attribution(const Round& round) {
  if (attribution_ == Attribution::works || !round.ingests) return;
  const auto holds_something = [](const Member& member) {
    return member.inspection && member.inspection->lease_holds_something();
  };
  if (std::any_of(round.members.begin(), round.members.end(), holds_something)) {
    attribution_ = Attribution::works;
  } else if (attribution_ == Attribution::untested && earlier_ingests_ &&
             any_moved(*earlier_ingests_, *round.ingests)) {
    attribution_ = Attribution::doubtful;
    telemetry::log::warning("containerd downloads outside pulld's leases, so progress is unknown");
  }
  earlier_ingests_ = round.ingests;
}

// The answer goes into a later round's report.
void Inspector::measure_unpacking(const std::shared_ptr<Watched>& watched, Instant now) {
  const auto snapshot = watched->tracker->unpacking();
  if (watched->measuring) return;
  if (!snapshot) {
    if (watched->measure_at && *watched->measure_at <= now) watched->measure_at.reset();
    return;
  }
  if (!watched->measure_at) watched->measure_at = now + first_measurement;
  if (now < *watched->measure_at) return;

  watched->measuring = true;
  auto learn = [watched, snapshot = *snapshot, asked = now, wall_time = WallTime::clock::now()](
                   const rpc::Status& status, Bytes usage) {
    const Instant answered = Instant::clock::now();
    watched->measuring = false;
    watched->measure_at =
        answered + std::max(measurement_period, measurement_rest * (answered - asked));
    if (status.ok()) watched->tracker->learn_usage(snapshot, usage, wall_time);
  };
  containerd_.usage(*snapshot, within(measurement_patience), std::move(learn));
}

}  // namespace pulld::runtime

#include "ranking.hpp"

#include <algorithm>
#include <cassert>
#include <limits>

namespace pulld::scheduler {
namespace {

// A pull is overtaken only by those that arrive within ten times its size in others' bytes.
constexpr double ageing = 0.1;

constexpr int shortlisted_per_lane = 6;

bool unproven(const Pull& pull, Instant since) {
  const bool new_here = pull.attempts == 0 || (pull.attempts == 1 && pull.place == Place::slot);
  return !new_here && pull.download.stepped_at() < since;
}

}  // namespace

double weight(const Pull& pull) {
  return static_cast<double>(std::max<std::size_t>(1, pull.callers.size()));
}

void Ranking::join(const Pull& pull) {
  auto share = shares_.find(pull.lead.pod_namespace);
  // A namespace earns no credit while it has nothing to pull.
  if (share == shares_.end())
    share = shares_.emplace(pull.lead.pod_namespace, least_served()).first;
  ++share->second.pulls;
  if (pull.attempts > 0) ++share->second.under_way;
}

void Ranking::leave(const Pull& pull) {
  Share& share = shares_.at(pull.lead.pod_namespace);
  if (pull.attempts > 0) --share.under_way;
  if (--share.pulls == 0) shares_.erase(pull.lead.pod_namespace);
}

void Ranking::note_first_start(const Pull& pull) {
  ++shares_.at(pull.lead.pod_namespace).under_way;
}

void Ranking::charge(const Pull& pull, double work) {
  Share& share = shares_.at(pull.lead.pod_namespace);
  ++share.finished;
  share.work += work;
}

Ranking::Share Ranking::least_served() const {
  if (shares_.empty()) return {};
  Share least{.finished = shares_.begin()->second.finished, .work = shares_.begin()->second.work};
  for (const auto& [name, share] : shares_) {
    least.finished = std::min(least.finished, share.finished);
    least.work = std::min(least.work, share.work);
  }
  return least;
}

Ranking::LaneKey Ranking::lane_of(const Pull& pull) {
  return {pull.registry_host, pull.lead.pod_namespace,
          pull.lead.priority, pull.suspect ? pull.restarts + 1 : 0,
          pull.attempts > 0,  pull.work.has_value()};
}

std::pair<double, PullId> Ranking::place_in_lane(const Pull& pull) const {
  if (order_ == PullOrder::arrival) return {0, pull.id};
  if (pull.present) return {std::numeric_limits<double>::lowest(), pull.id};
  if (!pull.work) return {-weight(pull), pull.id};
  return {*pull.work / weight(pull) + ageing * pull.clock_at_arrival, pull.id};
}

void Ranking::enqueue(Pull& pull) {
  lanes_[lane_of(pull)].emplace(place_in_lane(pull), &pull);
  by_service_.emplace(std::pair{pull.served_at, pull.id}, &pull);
}

void Ranking::dequeue(Pull& pull) {
  const auto lane = lanes_.find(lane_of(pull));
  assert(lane != lanes_.end());
  const auto erased =
      lane->second.erase(place_in_lane(pull)) + by_service_.erase({pull.served_at, pull.id});
  assert(erased == 2);
  if (lane->second.empty()) lanes_.erase(lane);
}

std::vector<Pull*> Ranking::shortlist(bool newest_first) const {
  std::vector<Pull*> pulls;
  for (const auto& [key, lane] : lanes_) {
    auto next = lane.begin();
    for (int i = 0; i < shortlisted_per_lane && next != lane.end(); ++i, ++next) {
      pulls.push_back(next->second);
    }
    if (newest_first && next != lane.end()) pulls.push_back(lane.rbegin()->second);
  }
  return pulls;
}

Pull* Ranking::longest_unserved() const {
  return by_service_.empty() ? nullptr : by_service_.begin()->second;
}

double Ranking::score(const Pull& pull, const Context& context, const Share& least) const {
  const double slowness = context.count_slowness ? pull.slowness : 1;
  const double work = pull.work.value_or(context.unsized_work) * slowness / weight(pull);

  // A namespace falls back only if it is ahead both in bytes and in images. Bytes alone would make
  // its small images pay for its large one; images alone would trade each small one for a large.
  const Share& share = shares_.at(pull.lead.pod_namespace);
  double handicap = std::min(share.work - least.work, (share.finished - least.finished) * work);
  if (pull.attempts == 0 && shares_.size() > 1) handicap += std::min(share.under_way, 1) * work / 2;

  const bool ages = pull.attempts > 0 || !context.newest_first;
  return work + handicap - (ages ? ageing * (clock_ - pull.clock_at_arrival) : 0);
}

std::vector<Ranking::Ranked> Ranking::sort(const std::vector<Pull*>& pulls, const Context& context,
                                           PullId turn) const {
  const Share least = least_served();
  const bool by_size = order_ == PullOrder::shortest_first;
  std::vector<Ranked> order;
  order.reserve(pulls.size());
  for (Pull* pull : pulls) {
    const auto arrival = static_cast<std::int64_t>(pull->id);
    order.push_back({{.without_turn = pull->id != turn,
                      .suspect = pull->suspect,
                      .priority = pull->lead.priority,
                      .restarts = pull->suspect ? pull->restarts : 0,
                      .unproven = context.wary_since && unproven(*pull, *context.wary_since),
                      .absent = !(by_size && pull->present),
                      .score = by_size ? score(*pull, context, least) : 0,
                      .tie = context.newest_first && pull->attempts == 0 ? -arrival : arrival},
                     pull});
  }
  std::ranges::sort(order,
                    [](const Ranked& a, const Ranked& b) { return std::is_lt(a.rank <=> b.rank); });
  return order;
}

}  // namespace pulld::scheduler

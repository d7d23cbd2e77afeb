#include "fair_queue.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <unordered_set>

#include "account.hpp"

namespace pulld::scheduler {
namespace {

bool needs_no_bytes(const Pull& pull) {
  return !pull.download().sized() && (pull.measured.present || pull.rechecks_tag);
}

Kind kind_of(const Pull& pull) {
  if (pull.ranks_last()) return Kind::stuck;
  if (pull.attempts.count > 0) return Kind::tried;
  return needs_no_bytes(pull) ? Kind::present : Kind::untried;
}

// One slot's share of the node.
double slot_share(const Context& context, const Pull& pull) {
  const auto share = [](std::optional<int> limit) { return limit ? 1.0 / *limit : 0; };
  return std::max(share(context.policy.max_parallel), share(pull.registry->max_parallel));
}

double dominant_use(const Standing& standing) {
  return std::max({standing.link_used, standing.slot_used, standing.tokens_used});
}

}  // namespace

void FairQueue::update(Pull& pull) {
  if (const auto lane = lanes_.extract(pull.id)) {
    for (const Ticket& ticket : pull.standing.tickets) flows_.dequeue(lane.mapped(), ticket, pull);
    untried_.erase(pull.id);
  }
  paused_.erase(pull.id);
  renew_tickets(pull);
  const double unsized = unsized_bytes({});
  for (Ticket& ticket : pull.standing.tickets) {
    update_finish(pull, ticket);
    const double backlog = pull.ranks_last() ? 0 : cost(pull, unsized);
    ticket.flow->backlog += backlog - std::exchange(ticket.backlog, backlog);
  }
  if (pull.place == Place::rest) paused_.emplace(pull.id, &pull);
  if (pull.place != Place::queue) return;

  const Lane lane{pull.registry->limited ? pull.registry : nullptr, kind_of(pull)};
  lanes_.emplace(pull.id, lane);
  (pull.attempts.count == 0 ? untried_ : paused_).emplace(pull.id, &pull);
  for (Ticket& ticket : pull.standing.tickets) {
    // What is assumed of untried pulls changes, and must not reorder them.
    ticket.position = position(pull, ticket, lane.kind == Kind::untried ? 0 : unsized);
    flows_.enqueue(lane, ticket, pull, ticket.backlog);
  }
}

void FairQueue::renew_tickets(Pull& pull) {
  std::vector<Ticket>& tickets = pull.standing.tickets;
  // A pull that only finishes unpacking has no callers.
  if (pull.tenants.empty() && pull.place != Place::none) return;
  const Tuning& tuning = estimates_.tuning();
  auto before = std::exchange(tickets, {});
  for (const auto& [tenant, callers] : pull.tenants) {
    if (pull.place == Place::none || std::ssize(tickets) == tuning.namespaces_per_pull) break;
    const auto tenant_of = [](const Ticket& ticket) -> auto& {
      return ticket.flow->tenant;
    };
    if (const auto held = std::ranges::find(before, tenant, tenant_of); held != before.end()) {
      tickets.push_back(*held);
      before.erase(held);
      continue;
    }
    const int above_normal = static_cast<int>(Priority::normal) - static_cast<int>(tenant.priority);
    Flow& flow = flows_.join(tenant, std::pow(tuning.priority_weight, above_normal));
    tickets.push_back({.flow = &flow, .start = flow.clock.now()});
  }
  for (const Ticket& ticket : before) {
    // Under fair sharing a pull that is complete would still be taking its share.
    if (ticket.finish && pull.download().remaining() > 0) {
      ticket.flow->clock.leave(ticket.weight, ticket.finish);
    }
    ticket.flow->backlog -= ticket.backlog;
    flows_.leave(*ticket.flow);
  }
}

// The runtime alone shares the link between streams, so a pull ends when its longest stream does.
void FairQueue::update_finish(const Pull& pull, Ticket& ticket) const {
  VirtualClock& clock = ticket.flow->clock;
  if (ticket.finish && pull.ranks_last())
    clock.leave(ticket.weight, std::exchange(ticket.finish, {}));
  if (pull.ranks_last()) ticket.start = clock.now();
  if (ticket.finish || pull.ranks_last() || !pull.download().sized()) return;
  double total = 0;
  double longest = 1;
  for (const Layer& layer : pull.download().layers()) {
    total += static_cast<double>(layer.size - layer.inherited);
    longest = std::max(longest, static_cast<double>(layer.size - layer.inherited));
  }
  longest = std::max(longest, total / estimates_.tuning().streams_per_pull);
  ticket.weight = std::max(1.0, total / longest);
  ticket.finish = ticket.start + longest;
  clock.join(ticket.weight, ticket.finish);
}

void FairQueue::charge(Pull& pull, Bytes bytes, int tokens) {
  const Context& context = estimates_.context();
  Standing& standing = pull.standing;
  const double before = dominant_use(standing);
  const Duration held = context.now - std::exchange(standing.charged_at, context.now);
  standing.link_used += static_cast<double>(bytes);
  if (pull.place == Place::slot) {
    standing.slot_used += to_seconds(held) * slot_share(context, pull) * estimates_.link_rate();
  }
  const double token = std::max(context.policy.rate.qps > 0 ? 1 / context.policy.rate.qps : 0,
                                to_seconds(pull.registry->bucket.interval()));
  standing.tokens_used += tokens * token * estimates_.link_rate();

  const double used = dominant_use(standing) - before;
  // Attempts that fetch nothing take time too, in which the runtime alone would fetch the others.
  const bool fetches = pull.download().total() > 0 && !pull.stalled();
  const auto sharers = static_cast<double>(standing.tickets.size());
  for (const Ticket& ticket : standing.tickets) {
    flows_.charge(*ticket.flow, used / sharers);
    ticket.flow->clock.advance(fetches || context.policy.adaptive ? static_cast<double>(bytes)
                                                                  : used);
  }
}

void FairQueue::note_stall() {
  stall_forgotten_at_ = estimates_.context().now + estimates_.tuning().stall_memory;
}

// Only a start shows a pull's size. The smaller it is assumed to be, the sooner it gets one.
double FairQueue::unsized_bytes(std::span<Pull* const> pulls) const {
  const Context& context = estimates_.context();
  const Tuning& tuning = context.tuning;
  const NodeModel& node = estimates_.node();
  Duration restart = tuning.assumed_setup;
  for (const Pull* pull : pulls) {
    if (pull->running()) restart = std::max(restart, pull->registry->path.setup_time(tuning));
  }
  const bool pauses_none =
      context.policy.adaptive && node.streams < node.permits.count().value_or(node.streams + 1);
  const double seconds = pauses_none
                             ? tuning.probe_margin_beside * to_seconds(tuning.assumed_setup)
                             : tuning.probe_margin * to_seconds(restart + tuning.cancel_time);
  const double bytes = seconds * estimates_.link_rate();
  const bool probes = context.runtime.traits.can_resume && std::ssize(paused_) < tuning.most_paused;
  return probes ? bytes : std::max(bytes, 2 * node.typical_size);
}

double FairQueue::cost(const Pull& pull, double unsized) const {
  if (needs_no_bytes(pull)) return 0;
  if (!pull.download().sized()) return unsized;
  const double in_slot = to_seconds(estimates_.download_time(pull)) * estimates_.link_rate() *
                         slot_share(estimates_.context(), pull);
  return std::max(static_cast<double>(pull.download().remaining()), in_slot);
}

double FairQueue::position(const Pull& pull, const Ticket& ticket, double unsized) const {
  const Tuning& tuning = estimates_.tuning();
  const auto arrival = static_cast<double>(pull.id);
  if (pull.ranks_last()) return to_seconds(pull.placed_at.time_since_epoch());
  if (pull.rechecks_tag || (!pull.running() && is_overdue(estimates_, pull))) return -1 / arrival;
  if (estimates_.context().policy.order == PullOrder::arrival) return arrival;

  const double pods = tuning.rules.weigh_by_pods ? pull.pods() : 1;
  const double shortest_first = ticket.start + cost(pull, unsized) / pods / tuning.streams_per_pull;
  if (!ticket.finish) return shortest_first;
  // It may overtake others, but only by as much as they can spare.
  const double lead = to_seconds(tuning.overtaking) * estimates_.link_rate() / ticket.weight;
  return std::clamp(shortest_first, *ticket.finish - lead, *ticket.finish);
}

Pull* FairQueue::newest_after_stall() const {
  const bool applies =
      estimates_.context().now < stall_forgotten_at_ || estimates_.crawls(estimates_.node().link);
  return applies && estimates_.tuning().rules.newest_after_stall && !untried_.empty()
             ? untried_.rbegin()->second
             : nullptr;
}

std::vector<Pull*> FairQueue::shortlist() const {
  std::vector<Pull*> pulls = flows_.shortlist(estimates_.tuning().shortlist);
  if (Pull* newest = newest_after_stall()) pulls.push_back(newest);
  return pulls;
}

std::vector<Ranked> FairQueue::rank(std::vector<Pull*> pulls) const {
  struct Entry {
    Pull* pull;
    const Flow* flow;
    double position;
    double turn = 0;  // The node's virtual time at which fair sharing would complete it.
  };
  std::ranges::sort(pulls, {}, &Pull::id);
  pulls.erase(std::unique(pulls.begin(), pulls.end()), pulls.end());
  const double unsized = unsized_bytes(pulls);
  std::vector<Entry> entries;
  for (Pull* pull : pulls) {
    for (const Ticket& ticket : pull->standing.tickets) {
      entries.push_back({pull, ticket.flow, position(*pull, ticket, unsized)});
    }
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair{entry.pull->ranks_last(), entry.position};
  });
  std::map<const Flow*, double> ahead;
  std::map<const Flow*, double> last_turn;
  for (auto& [pull, flow, position, turn] : entries) {
    ahead[flow] += cost(*pull, unsized) / static_cast<double>(pull->standing.tickets.size());
    // A pull that runs has a head start, or two tenants would take turns at every step.
    const double head_start = pull->running() && pull->download().sized()
                                  ? estimates_.tuning().pause_margin * estimates_.link_rate() *
                                        to_seconds(estimates_.setup(*pull))
                                  : 0;
    turn = flow->used + (ahead[flow] - head_start) / flow->weight;
    turn = last_turn[flow] = std::max(turn, last_turn.try_emplace(flow, turn).first->second);
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair{entry.pull->ranks_last(), entry.turn};
  });

  std::vector<Ranked> order;
  std::unordered_set<const Pull*> listed;
  for (const Entry& entry : entries) {
    if (!listed.insert(entry.pull).second) continue;
    const Pull& pull = *entry.pull;
    order.push_back({entry.pull, entry.flow,
                     pull.download().sized()
                         ? estimates_.download_time(pull)
                         : from_seconds(cost(pull, unsized) / estimates_.link_rate())});
  }
  if (Pull* newest = newest_after_stall()) move_up(*newest, order);
  return order;
}

// Stuck images tend to come together, so those that came after them have the better chance.
void FairQueue::move_up(Pull& newest, std::vector<Ranked>& order) const {
  const auto own = std::ranges::find(order, &newest, &Ranked::pull);
  if (own == order.end()) return;
  const bool within_share = own->flow->used <= flows_.virtual_time();
  const auto first = std::find_if(order.begin(), own, [&](const Ranked& other) {
    return !other.pull->running() && !is_overdue(estimates_, *other.pull) &&
           !needs_no_bytes(*other.pull) && other.pull->priority() >= newest.priority() &&
           (within_share || other.flow == own->flow);
  });
  if (within_share || std::all_of(first, own, [&](const Ranked& other) {
        return other.pull->running() || other.flow == own->flow;
      })) {
    std::rotate(first, own, std::next(own));
  }
}

}  // namespace pulld::scheduler

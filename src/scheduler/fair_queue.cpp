#include "fair_queue.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <unordered_set>

#include "account.hpp"

namespace pulld::scheduler {
namespace {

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

// A pod that is outranked still weighs more than any of the operator's next priority.
double weight_of(const Tuning& tuning, const Tenant& tenant) {
  const int above_normal = static_cast<int>(Priority::normal) - static_cast<int>(tenant.priority);
  return std::pow(tuning.priority_weight, above_normal) /
         (tenant.outranked ? tuning.pod_priority_weight : 1);
}

// What a pod waits for goes before what one will need. Pre-pulls keep their turns among both.
void put_prefetches_last(std::vector<Ranked>& order) {
  const auto last_waited_for = std::find_if(order.rbegin(), order.rend(), [](const Ranked& entry) {
    return entry.pull->shown.for_pod && !entry.pull->is_prefetch();
  });
  std::stable_partition(order.begin(), last_waited_for.base(),
                        [](const Ranked& entry) { return !entry.pull->is_prefetch(); });
}

}  // namespace

void FairQueue::update(Pull& pull) {
  if (const auto lane = lanes_.extract(pull.id)) {
    for (const Ticket& ticket : pull.standing.tickets) flows_.dequeue(lane.mapped(), ticket, pull);
    untried_.erase(pull.id);
  }
  paused_.erase(pull.id);
  renew_tickets(pull);
  const double missing = pull.download().sized() ? static_cast<double>(pull.download().remaining())
                         : needs_no_bytes(pull)  ? 0
                                                 : unsized_bytes({});
  for (Ticket& ticket : pull.standing.tickets) {
    ticket.flow->baseline.update(estimates_, pull);
    const double backlog = pull.ranks_last() ? 0 : cost(pull, missing);
    ticket.flow->backlog += backlog - std::exchange(ticket.backlog, backlog);
  }
  if (pull.place == Place::rest) paused_.emplace(pull.id, &pull);
  if (pull.place != Place::queue) return;

  const Lane lane{pull.registry->limited ? pull.registry : nullptr, kind_of(pull),
                  pull.is_prefetch()};
  lanes_.emplace(pull.id, lane);
  if (pull.attempts.count > 0) paused_.emplace(pull.id, &pull);
  if (pull.attempts.count == 0 && !pull.is_prefetch()) untried_.emplace(pull.id, &pull);
  for (Ticket& ticket : pull.standing.tickets) {
    ticket.position = lane.kind == Kind::stuck ? to_seconds(pull.placed_at.time_since_epoch())
                      : pull.rechecks_tag      ? 0
                                               : 1;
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
    if (tenant.prefetch != pull.is_prefetch()) break;
    const auto tenant_of = [](const Ticket& ticket) -> auto& {
      return ticket.flow->tenant;
    };
    if (const auto held = std::ranges::find(before, tenant, tenant_of); held != before.end()) {
      tickets.push_back(*held);
      before.erase(held);
      continue;
    }
    Flow& flow = flows_.join(tenant, weight_of(tuning, tenant));
    if (flow.tickets == 1) flow.joined_at = estimates_.context().now;
    tickets.push_back({.flow = &flow});
  }
  for (const Ticket& ticket : before) {
    ticket.flow->baseline.leave(tuning, pull);
    ticket.flow->backlog -= ticket.backlog;
    flows_.leave(*ticket.flow);
  }
}

void FairQueue::charge(Pull& pull, Bytes bytes, int tokens) {
  const Context& context = estimates_.context();
  Standing& standing = pull.standing;
  const double before = dominant_use(standing);
  const Duration held = context.now - std::exchange(standing.charged_at, context.now);
  standing.link_used += static_cast<double>(bytes);
  double share = pull.place == Place::slot ? slot_share(context, pull) : 0;
  if (const auto permits = estimates_.node().permits.count(); permits && !pull.uses_link()) {
    share = std::max(share, 1.0 * pull.download().streams() / *permits);
  }
  standing.slot_used += to_seconds(held) * share * estimates_.link_rate();
  const double token = std::max(context.policy.rate.qps > 0 ? 1 / context.policy.rate.qps : 0,
                                to_seconds(pull.registry->bucket.interval()));
  standing.tokens_used += tokens * token * estimates_.link_rate();

  const double used = dominant_use(standing) - before;
  const auto sharers = static_cast<double>(standing.tickets.size());
  // Under a fixed limit, the time that attempts take to start and to unpack is the limit's doing.
  const bool fetches = pull.download().total() > 0 && !pull.stalled();
  for (const Ticket& ticket : standing.tickets) {
    flows_.charge(*ticket.flow, used / sharers, 2 * head_start(pull));
    if (!context.policy.has_fixed_limit()) continue;
    ticket.flow->baseline.advance((fetches ? static_cast<double>(bytes) : used) /
                                  estimates_.usual_link_rate());
  }
}

// The link's time goes to the tenants by their streams.
void FairQueue::pass_time(std::span<Pull* const> running, Duration elapsed) {
  if (estimates_.context().policy.has_fixed_limit()) return;
  std::map<Flow*, double> streams;
  double all = 0;
  for (const Pull* pull : running) {
    // A pull without streams counts for little, so that time passes if none has any.
    const double own = pull->uses_link() ? std::max(0.01, 1.0 * pull->download().streams()) : 0.01;
    all += own;
    for (const Ticket& ticket : pull->standing.tickets) streams[ticket.flow] += own;
  }
  for (const auto& [flow, own] : streams) flow->baseline.advance(to_seconds(elapsed) * own / all);
}

// A pull that runs has a head start, or two tenants would take turns at every step.
double FairQueue::head_start(const Pull& pull) const {
  const Tuning& tuning = estimates_.tuning();
  return to_seconds(tuning.quantum + scaled(estimates_.setup(pull), tuning.pause_margin)) *
         estimates_.link_rate();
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
  bool permit_free = node.streams < node.permits.count().value_or(node.streams + 1);
  for (const Pull* pull : pulls) {
    permit_free &= !pull->measured.awaits_permit;
    if (pull->running()) restart = std::max(restart, pull->registry->path.setup_time(tuning));
  }
  const bool pauses_none = context.policy.adaptive && permit_free;
  const double seconds = pauses_none
                             ? tuning.probe_margin_beside * to_seconds(tuning.assumed_setup)
                             : tuning.probe_margin * to_seconds(restart + tuning.cancel_time);
  const double bytes = seconds * estimates_.link_rate();
  const bool probes = context.runtime.traits.can_resume && std::ssize(paused_) < tuning.most_paused;
  return probes ? bytes : std::max(bytes, 2 * node.typical_size);
}

// A pull from a slow registry holds a slot for longer than its bytes hold the link.
double FairQueue::cost(const Pull& pull, double bytes) const {
  // To other tenants a pull of unknown size costs only the probe.
  const Tuning& tuning = estimates_.tuning();
  if (!pull.download().sized()) {
    bytes = std::min(bytes, tuning.probe_margin_beside * to_seconds(tuning.assumed_setup) *
                                estimates_.link_rate());
  }
  const double in_slot =
      slot_share(estimates_.context(), pull) * estimates_.link_rate() / estimates_.path_rate(pull);
  return bytes * std::max(1.0, in_slot) / static_cast<double>(pull.standing.tickets.size());
}

Pull* FairQueue::newest_after_stall() const {
  const bool applies = estimates_.context().now < stall_forgotten_at_ ||
                       (estimates_.node().link.known() &&
                        estimates_.link_rate() < estimates_.tuning().lowest_stream_cap);
  return applies && estimates_.tuning().rules.newest_after_stall && !untried_.empty()
             ? untried_.rbegin()->second
             : nullptr;
}

std::vector<Pull*> FairQueue::shortlist() const {
  std::vector<Pull*> pulls = flows_.shortlist(estimates_.tuning());
  if (Pull* newest = newest_after_stall()) pulls.push_back(newest);
  return pulls;
}

std::vector<Ranked> FairQueue::rank(std::vector<Pull*> pulls) const {
  std::ranges::sort(pulls, {}, &Pull::id);
  pulls.erase(std::unique(pulls.begin(), pulls.end()), pulls.end());
  const double unsized = unsized_bytes(pulls);
  std::map<const Flow*, std::vector<Pull*>> by_flow;
  for (Pull* pull : pulls) {
    for (const Ticket& ticket : pull->standing.tickets) by_flow[ticket.flow].push_back(pull);
  }

  // A stuck pull that needs nothing but a token waits only for its tenant's turn.
  const bool has_overflow = std::ranges::count(pulls, Place::overflow, &Pull::place) <
                            estimates_.context().policy.max_slow;
  const auto is_harmless = [&](const Pull& pull) {
    return has_overflow && pull.observed() && !pull.running() &&
           (!estimates_.node().permits.count() || is_owed_attempt(estimates_, pull));
  };

  // A turn is the node's virtual time at which fair sharing would complete the pull.
  using Turn = std::tuple<bool, double, PullId, std::size_t>;
  std::vector<std::pair<Turn, Ranked>> turns;
  // A higher priority that has just come does not wait out the head starts of a lower one.
  double newcomer_weight = 0;
  for (const auto& [flow, own] : by_flow) {
    const bool is_new = estimates_.context().now - flow->joined_at < estimates_.tuning().quantum;
    if (is_new && !flow->tenant.prefetch) newcomer_weight = std::max(newcomer_weight, flow->weight);
  }
  for (const auto& [flow, own] : by_flow) {
    double ahead = 0;
    double turn = -std::numeric_limits<double>::infinity();
    for (const Ranked& entry : order_within(estimates_, *flow, own, unsized)) {
      const Pull& pull = *entry.pull;
      ahead += cost(pull, entry.work);
      const double discount = pull.running() && pull.download().sized() ? head_start(pull) : 0;
      turn = std::max(turn, flow->used + ahead / flow->weight -
                                discount / std::max(flow->weight, newcomer_weight));
      turns.emplace_back(
          Turn{pull.ranks_last() && !is_harmless(pull), turn, own.front()->id, turns.size()},
          entry);
    }
  }
  std::ranges::sort(turns,
                    [](const auto& a, const auto& b) { return std::is_lt(a.first <=> b.first); });

  std::vector<Ranked> order;
  std::unordered_set<const Pull*> listed;
  for (const auto& [turn, entry] : turns) {
    if (entry.pull->standing.tickets.size() == 1 || listed.insert(entry.pull).second) {
      order.push_back(entry);
    }
  }
  put_prefetches_last(order);
  if (Pull* newest = newest_after_stall()) move_up(*newest, order);
  return order;
}

// Stuck images tend to come together, so those that came after them have the better chance.
void FairQueue::move_up(Pull& newest, std::vector<Ranked>& order) const {
  const auto own = std::ranges::find(order, &newest, &Ranked::pull);
  if (own == order.end()) return;
  // A tenant with more pulls could do so again and again, and so passes only its own.
  const bool is_only_pull = own->flow->tickets == 1;
  const auto first = std::find_if(order.begin(), own, [&](const Ranked& other) {
    return !other.pull->running() && !other.overdue() && !needs_no_bytes(*other.pull) &&
           other.pull->priority() >= newest.priority() && (is_only_pull || other.flow == own->flow);
  });
  if (is_only_pull || std::all_of(first, own, [&](const Ranked& other) {
        return other.pull->running() || other.flow == own->flow;
      })) {
    std::rotate(first, own, std::next(own));
  }
}

}  // namespace pulld::scheduler

#include "flows.hpp"

#include <algorithm>
#include <limits>

namespace pulld::scheduler {

// Takes the flow out of its lanes for the change, as its place there depends on it.
template <class Change>
void Flows::change(Flow& flow, Change change) {
  const auto place = [&flow](const Flow::Line& line) {
    return std::tuple{line.key, line.pulls.begin()->first.second, flow.tenant};
  };
  for (const auto& [lane, line] : flow.lines) {
    const auto flows = lanes_.find(lane);
    flows->second.erase(place(line));
    if (flows->second.empty()) lanes_.erase(flows);
  }
  change();
  for (auto& [lane, line] : flow.lines) {
    line.key = flow.used + line.pulls.begin()->second.second / flow.weight;
    lanes_[lane].emplace(place(line), &flow);
  }
}

Flow& Flows::join(const Tenant& tenant, double weight) {
  Flow& flow = flows_.try_emplace(tenant, Flow{.tenant = tenant, .weight = weight}).first->second;
  if (flow.tickets++ == 0) {
    const bool was_idle = idle_.erase({flow.used, tenant}) > 0;
    clock_.change(was_idle ? flow.used : 0, weight);
    flow.backlog = 0;
  }
  charge(flow, 0, 0);
  return flow;
}

void Flows::leave(Flow& flow) {
  if (--flow.tickets > 0) return;
  clock_.change(flow.used, -flow.weight);
  flow.baseline = {};
  idle_.emplace(std::pair{flow.used, flow.tenant}, &flow);
  if (idle_.size() == flows_.size()) *this = {};
}

void Flows::charge(Flow& flow, double amount, double margin) {
  clock_.advance(amount);
  change(flow, [&] {
    const double now = clock_.now();
    // A flow owes nothing for what no other wanted, and saves up no more than it can use.
    const double most = std::max(
        {now + margin / flow.weight, flow.used, latest_turn_of_others() + margin / flow.weight});
    flow.used = std::clamp(flow.used + amount / flow.weight,
                           now - std::max(0.0, flow.backlog) / flow.weight, most);
  });
  while (!idle_.empty() && idle_.begin()->first.first <= clock_.now()) {
    flows_.erase(idle_.extract(idle_.begin()).key().second);
  }
}

double Flows::latest_turn_of_others() const {
  double latest = -std::numeric_limits<double>::infinity();
  for (const auto& [lane, flows] : lanes_) {
    if (lane.kind == Kind::stuck || lane.prefetch) continue;
    latest = std::max(latest, std::get<0>(flows.rbegin()->first));
  }
  return latest;
}

void Flows::enqueue(Lane lane, const Ticket& ticket, Pull& pull, double cost) {
  change(*ticket.flow, [&] {
    ticket.flow->lines[lane].pulls.emplace(std::pair{ticket.position, pull.id},
                                           std::pair{&pull, cost});
  });
}

void Flows::dequeue(Lane lane, const Ticket& ticket, const Pull& pull) {
  change(*ticket.flow, [&] {
    const auto line = ticket.flow->lines.find(lane);
    line->second.pulls.erase({ticket.position, pull.id});
    if (line->second.pulls.empty()) ticket.flow->lines.erase(line);
  });
}

std::vector<Pull*> Flows::shortlist(const Tuning& tuning) const {
  std::vector<Pull*> pulls;
  for (const auto& [lane, flows] : lanes_) {
    // Any of the paused pulls may be the shortest.
    const int count = lane.kind == Kind::tried ? tuning.most_paused : tuning.shortlist;
    auto flow = flows.begin();
    for (int i = 0; i < tuning.shortlist && flow != flows.end(); ++i, ++flow) {
      const auto& line = flow->second->lines.at(lane).pulls;
      auto entry = line.begin();
      for (int j = i; j < count && entry != line.end(); ++j, ++entry) {
        pulls.push_back(entry->second.first);
      }
    }
  }
  return pulls;
}

}  // namespace pulld::scheduler

#include "baseline.hpp"

#include <algorithm>
#include <string_view>

#include "runtime_alone.hpp"

namespace pulld::scheduler {

void Baseline::update(const Estimates& estimates, const Pull& pull) {
  const double arrival = arrivals_.try_emplace(pull.id, now_).first->second;
  if (pull.ranks_last() && sized_.erase(pull.id) > 0) computed_at_.reset();
  if (pull.ranks_last() || !pull.download().sized()) return;
  rates_[pull.registry->host] = {estimates.proven_path_rate(pull),
                                 estimates.proven_stream_rate(pull),
                                 to_seconds(pull.registry->path.setup_time(estimates.tuning()))};
  const auto [entry, is_new] = sized_.try_emplace(pull.id);
  if (estimates.node().link.known() && (pull.download().remaining() > 0 || is_new))
    entry->second.link_rate = estimates.usual_link_rate();
  if (!is_new) return;
  Record& record = entry->second;
  record.arrival = arrival;
  record.registry = pull.registry->host;
  for (const Layer& layer : pull.download().layers()) {
    record.layers.emplace_back(layer.digest, layer.size - layer.inherited);
  }
  computed_at_.reset();
}

void Baseline::leave(const Tuning& tuning, const Pull& pull) {
  arrivals_.erase(pull.id);
  if (!sized_.contains(pull.id)) return;
  if (rates_.size() > 2 * sized_.size()) {
    std::erase_if(rates_, [this](const auto& rates) {
      return std::ranges::none_of(
          sized_, [&](const auto& entry) { return entry.second.registry == rates.first; });
    });
  }
  if (pull.download().remaining() > 0 || pull.download().total() == 0) {
    sized_.erase(pull.id);
    computed_at_.reset();
    return;
  }
  // To forget a pull can only make the others' deadlines earlier.
  complete_.push_back(pull.id);
  if (std::ssize(complete_) <= tuning.remembered_pulls) return;
  sized_.erase(complete_.front());
  complete_.pop_front();
}

void Baseline::recompute(const Estimates& estimates) const {
  const Context& context = estimates.context();
  // To wait for a fixed limit is the operator's choice, and there fair sharing is the measure.
  alone::Workload workload{.link_rate = estimates.usual_link_rate(),
                           .streams_per_pull = context.tuning.streams_per_pull,
                           .permits = context.policy.has_fixed_limit()
                                          ? std::nullopt
                                          : estimates.node().permits.count()};
  std::map<std::string_view, std::size_t> sources;
  std::map<std::string_view, std::size_t> layers;
  for (const auto& [id, record] : sized_) {
    // The link seems to narrow when only slow registries are left.
    workload.link_rate = std::max(workload.link_rate, record.link_rate);
    const auto [source, is_new] = sources.try_emplace(record.registry, sources.size());
    if (is_new)
      workload.sources.push_back(
          {rates_.at(record.registry).path, rates_.at(record.registry).stream});
    alone::Call& call = workload.calls.emplace_back(
        alone::Call{record.arrival, rates_.at(record.registry).setup, source->second});
    for (const auto& [digest, size] : record.layers) {
      // A layer that another pull fetched first counts in full for that one.
      const auto [layer, is_first] = layers.try_emplace(digest, layers.size());
      if (is_first) workload.layer_sizes.push_back(static_cast<double>(size));
      call.layers.push_back(layer->second);
    }
  }
  const std::vector<double> downloads = alone::finish_times(workload);

  // Unpacks share the cores as streams share the link.
  const double rate = estimates.unpack_rate();
  alone::Workload unpacking{.link_rate = rate * estimates.unpacks_at_once(),
                            .sources = {{rate * estimates.unpacks_at_once(), rate}}};
  unpacking.layer_sizes = workload.layer_sizes;
  unpacking.calls = workload.calls;
  for (alone::Call& call : unpacking.calls) call.source = 0;
  std::vector<double> unpacks =
      estimates.node().unpack_measured ? alone::finish_times(unpacking) : downloads;
  // A pull unpacks only once its bytes come, which is between its arrival and this time.
  for (std::size_t i = 0; i < downloads.size(); ++i) {
    alone::Call& call = unpacking.calls[i];
    double bytes = 0;
    for (const std::size_t layer : call.layers) bytes += workload.layer_sizes[layer];
    call.arrives_at = std::max(call.arrives_at, downloads[i] - bytes / workload.link_rate);
  }
  if (estimates.node().unpack_measured) {
    std::ranges::transform(unpacks, alone::finish_times(unpacking), unpacks.begin(),
                           [](double a, double b) { return std::min(a, b); });
  }

  finishes_.clear();
  for (const auto& [id, record] : sized_) {
    finishes_.emplace(id, std::max(downloads[finishes_.size()], unpacks[finishes_.size()]));
  }
  computed_at_ = context.now;
  computed_for_rate_ = estimates.usual_link_rate();
}

double Baseline::time_left(const Estimates& estimates, const Pull& pull, double unsized) const {
  const Context& context = estimates.context();
  if (!computed_at_ || context.now - *computed_at_ >= context.tuning.model_period ||
      std::abs(estimates.usual_link_rate() / computed_for_rate_ - 1) > context.tuning.noise - 1) {
    recompute(estimates);
  }
  const auto found = finishes_.find(pull.id);
  return (found != finishes_.end() ? found->second : arrivals_.at(pull.id) + unsized) - now_;
}

}  // namespace pulld::scheduler

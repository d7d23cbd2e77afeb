#include "runtime_alone.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace pulld::scheduler::alone {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

class Run {
 public:
  explicit Run(const Workload& workload)
      : workload_{workload},
        left_{workload.layer_sizes},
        asked_(left_.size()),
        metadata_(workload.calls.size(), workload.permits ? 2 : 0),
        streams_(workload.calls.size()),
        open_(workload.calls.size()),
        finishes_(workload.calls.size(), never) {
    std::iota(open_.begin(), open_.end(), 0);
  }

  std::vector<double> play() {
    while (!open_.empty()) {
      double next = never;
      std::erase_if(open_, [&](std::size_t call) { return step(call, next); });
      if (!fetch_metadata()) transfer_until(next);
    }
    return finishes_;
  }

 private:
  struct Transfer {
    std::size_t call;
    std::size_t layer;
  };
  static constexpr std::size_t metadata = std::numeric_limits<std::size_t>::max();

  // A manifest or a config waits for a permit like a layer, and then takes no time.
  bool fetch_metadata() {
    const auto granted = queue_.begin() + active_transfers();
    const auto found = std::ranges::find(queue_.begin(), granted, metadata, &Transfer::layer);
    if (found == granted) return false;
    --metadata_[found->call];
    --streams_[found->call];
    queue_.erase(found);
    return true;
  }

  [[nodiscard]] std::ptrdiff_t active_transfers() const {
    return std::min<std::ptrdiff_t>(std::ssize(queue_),
                                    workload_.permits.value_or(std::ssize(queue_)));
  }

  // Asks for the layers that it can, and returns whether the call is done.
  bool step(std::size_t index, double& next) {
    const Call& call = workload_.calls[index];
    if (const double ready = call.arrives_at + call.setup; ready > now_) {
      next = std::min(next, ready);
      return false;
    }
    if (metadata_[index] > 0) {
      if (std::exchange(streams_[index], 1) == 0) queue_.push_back({index, metadata});
      return false;
    }
    const auto lowest =
        std::ranges::find_if(call.layers, [&](std::size_t layer) { return left_[layer] > 0; });
    if (lowest == call.layers.end()) {
      finishes_[index] = now_;
      return true;
    }
    // A pull fetches nothing while another holds its lowest layer.
    if (streams_[index] == 0 && asked_[*lowest]) return false;
    for (const std::size_t layer : call.layers) {
      if (!workload_.permits && streams_[index] >= workload_.streams_per_pull) break;
      if (asked_[layer] || left_[layer] <= 0) continue;
      asked_[layer] = true;
      ++streams_[index];
      queue_.push_back({index, layer});
    }
    return false;
  }

  // The rate of one stream of each source.
  [[nodiscard]] std::vector<double> rates(std::span<const Transfer> active) const {
    std::vector<double> streams(workload_.sources.size());
    for (const Transfer& transfer : active) ++streams[workload_.calls[transfer.call].source];
    std::vector<double> rates(streams.size());
    std::vector<std::size_t> slowest_first(streams.size());
    for (std::size_t i = 0; i < streams.size(); ++i) {
      const Source& source = workload_.sources[i];
      rates[i] = std::min(source.stream_rate, source.rate / std::max(1.0, streams[i]));
      slowest_first[i] = i;
    }
    std::ranges::sort(slowest_first, {}, [&](std::size_t i) { return rates[i]; });
    double link = workload_.link_rate;
    auto sharers = static_cast<double>(active.size());
    for (const std::size_t i : slowest_first) {
      if (streams[i] == 0) continue;
      rates[i] = std::min(rates[i], link / sharers);
      link -= rates[i] * streams[i];
      sharers -= streams[i];
    }
    return rates;
  }

  void transfer_until(double next) {
    const auto active = std::span{queue_}.first(active_transfers());
    const std::vector<double> rate = rates(active);
    const auto rate_of = [&](const Transfer& one) {
      return rate[workload_.calls[one.call].source];
    };
    double time = next - now_;
    for (const Transfer& one : active) time = std::min(time, left_[one.layer] / rate_of(one));
    for (const Transfer& one : active) {
      double& left = left_[one.layer];
      left = left / rate_of(one) <= time ? 0 : left - time * rate_of(one);
      if (left <= 0) --streams_[one.call];
    }
    std::erase_if(queue_, [this](const Transfer& one) {
      return one.layer != metadata && left_[one.layer] <= 0;
    });
    now_ = time == next - now_ ? next : now_ + time;
  }

  const Workload& workload_;
  double now_ = 0;
  std::vector<double> left_;  // Of each layer.
  std::vector<bool> asked_;
  std::vector<int> metadata_;  // The manifest and the config that each call has yet to get.
  std::vector<int> streams_;   // Of each call.
  std::vector<std::size_t> open_;
  std::vector<Transfer> queue_;
  std::vector<double> finishes_;
};

}  // namespace

std::vector<double> finish_times(const Workload& workload) {
  return Run{workload}.play();
}

}  // namespace pulld::scheduler::alone

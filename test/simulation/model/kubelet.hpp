#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "simulation/model/agenda.hpp"
#include "simulation/model/result.hpp"
#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// The kubelet's puller: first come, first served, and no merging. It asks for a pod's images one
// after another, goes on to the next after an error, and comes back after its back-off.
// Where the scenario fetches ahead, it also makes the prefetches that pulld's engine would.
class Kubelet {
 public:
  static constexpr double first_back_off = 10;

  // Both take an index into calls().
  struct ImageService {
    std::function<void(std::size_t)> pull;
    std::function<void(std::size_t)> hang_up;
  };

  Kubelet(const Scenario& scenario, std::optional<int> slots, Agenda& agenda, ImageService service);

  void answer(std::size_t call, scheduler::PullResult result,
              std::optional<scheduler::Outcome> outcome);

  // The prefetch that this call of the kubelet's follows, if there was one.
  [[nodiscard]] std::optional<std::size_t> prefetch_for(const Call& call) const;
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }
  [[nodiscard]] const std::vector<std::optional<double>>& waits() const { return waits_; }

 private:
  struct Container {
    bool has_image = false;
    int failures = 0;
    double not_before = 0;
    std::optional<std::size_t> prefetch;
  };
  struct Worker {
    std::vector<Container> containers;
    std::size_t next = 0;  // The container that this pass over the pod has come to.
    std::optional<std::size_t> call;
    bool gone = false;
  };

  void fetch_ahead(std::size_t pod);
  void drop_prefetch(const Container& container);
  void sync(std::size_t pod);
  void remove(std::size_t pod);
  void fill_slots();

  const Scenario& scenario_;
  Agenda& agenda_;
  ImageService service_;
  int free_slots_;
  std::vector<Worker> workers_;
  std::deque<std::size_t> queue_;
  std::vector<Call> calls_;
  std::vector<std::optional<double>> waits_;
};

}  // namespace pulld::simulation

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "pulld/scheduler/inputs.hpp"
#include "simulation/model/downloads.hpp"
#include "simulation/model/registries.hpp"
#include "simulation/model/store.hpp"

namespace pulld::simulation {

// A model of containerd's PullImage: resolving, leases, layer locks, and unpacking in order.
// It stands for CRI-O too, which has no leases, though that would fetch a shared layer twice.
class Node {
 public:
  // Names a lease, and the one attempt that may run under it.
  using Key = std::uint64_t;

  struct Start {
    std::size_t image = 0;
    bool leased = false;  // Otherwise what it fetched is collected if it does not succeed.
    bool from_zero = false;
    bool credentials_expired = false;
  };
  struct Ending {
    Key key;
    scheduler::Outcome outcome;
    bool resolved;
  };

  explicit Node(const Scenario& scenario);

  void start(Key key, const Start& start);
  void stop(Key key);
  // The next pull of the image takes over a lease that is kept.
  void release(Key key, bool keep);

  // Empty if there is no such lease.
  [[nodiscard]] std::optional<scheduler::Progress> inspect(Key key);
  [[nodiscard]] double disk_use() const;
  [[nodiscard]] bool has(std::size_t image) const { return store_.has(image); }
  [[nodiscard]] const std::vector<Traffic>& traffic() const { return registries_.traffic(); }

  // Takes every step that needs no time, and returns when the next one is due.
  double settle(std::vector<Ending>& endings);
  // No later than settle() said.
  void advance_to(double time);

 private:
  struct Attempt {
    Lease* lease = nullptr;
    bool leased = false;
    Fetcher fetcher;
    double resolves_at = 0;
    std::optional<scheduler::Outcome> refusal;
    Version* version = nullptr;  // Null until the name is resolved.
    bool has_metadata = false;
    bool fetches_layers = false;
    std::size_t next_to_unpack = 0;
    bool has_unpack_lock = false;
    std::optional<double> unpacked;  // Bytes of the layer that it is unpacking.
    double measured = 0;             // What inspections know of those.
    double measured_at = 0;
    std::vector<const Stored*> opened;  // The layers that it has asked for.
  };

  Lease& lease_for(Key key, std::size_t image);
  void end(Key key, double delay);
  bool step(Key key, Attempt& attempt, std::vector<Ending>& endings);
  bool step_metadata(Attempt& attempt);
  bool step_layers(Attempt& attempt);
  bool open_layers(Attempt& attempt);
  [[nodiscard]] double unpack_rate() const;
  [[nodiscard]] double next_step();
  [[nodiscard]] static scheduler::Staged staged_by(const Attempt& attempt);
  [[nodiscard]] bool knows_size(Lease& lease) const;
  [[nodiscard]] scheduler::LayerProgress describe(const Lease& lease, const Stored& layer) const;

  const Scenario& scenario_;
  Registries registries_;
  Store store_;
  Downloads downloads_;
  double wall_ = 0;
  double now_ = 0;  // The runtime's own clock, which stands still while it hangs.
  std::map<Key, Lease> leases_;
  std::multimap<std::size_t, Lease> kept_;  // By image.
  std::map<Key, Attempt> attempts_;
};

}  // namespace pulld::simulation

#pragma once

#include <list>
#include <optional>

#include "pulld/scheduler/inputs.hpp"
#include "simulation/model/registries.hpp"
#include "simulation/model/store.hpp"

namespace pulld::simulation {

// The downloads of one attempt.
struct Fetcher {
  std::size_t image = 0;
  int streams = 0;
  std::optional<scheduler::Outcome> error;
};

enum class Content { manifest, config, lower_layer, top_layer };

// A fluid model of the runtime's open requests: download permits, fair sharing of the link under
// caps, writing in steps of 1 MiB, and what containerd does when a connection breaks.
// Its clock stands still while the runtime hangs; `wall` is the time that the registries see.
class Downloads {
 public:
  Downloads(const Scenario& scenario, Registries& registries)
      : scenario_{scenario}, registries_{registries} {}

  void open(Fetcher& fetcher, Stored& stored, Content content);
  // The writers flush and give up their locks after `delay`.
  void close(const Fetcher& fetcher, double delay);
  // Ends a closing writer of this blob at once.
  void finish_closing(const Stored& stored);

  // Takes the steps that need no time. Returns whether there were any.
  bool step(double wall);
  // Shares the link, and returns when the next step is due.
  double plan();
  void advance_to(double time);

 private:
  struct Stream {
    Fetcher* fetcher = nullptr;  // Null while it closes.
    std::size_t image = 0;
    Stored* stored = nullptr;
    Content content = Content::manifest;
    std::optional<Response> response;  // Set once it has a permit.
    double quiet_until = 0;
    double position = 0;  // The next byte that the registry sends.
    double opened_at_byte = 0;
    int hang_ups = 0;  // In a row, without a new byte.
    double rate = 0;
  };
  using Streams = std::list<Stream>;

  void request(Stream& stream, double wall);
  bool step(Streams::iterator stream, double wall);
  void commit(Stream& stream, double wall);
  void reopen(Streams::iterator stream);
  void remove(Streams::iterator stream);
  [[nodiscard]] static double limit(const Stream& stream);

  const Scenario& scenario_;
  Registries& registries_;
  double now_ = 0;
  Streams streams_;  // In the order in which they asked for a permit.
};

}  // namespace pulld::simulation

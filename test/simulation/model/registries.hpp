#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "pulld/scheduler/inputs.hpp"
#include "simulation/model/result.hpp"
#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// What becomes of one request, with the runtime's own tries at mirrors and after a 429.
struct Response {
  // What happens when the body reaches `breaks_at`.
  enum class Break { silence, hang_up, reset };

  double delay = 0;  // Until the headers.
  std::optional<scheduler::Outcome> error;
  double starts_at = 0;  // The byte of the blob that the body begins with.
  double breaks_at = never;
  Break how = Break::silence;
  double silence = never;
  double rate = 0;  // The most that the connection carries.
};

// The far side of the link. It answers the runtime's requests, and counts them.
class Registries {
 public:
  explicit Registries(const Scenario& scenario);

  // Getting a token, and the HEAD request that turns the name into a digest.
  Response resolve(std::size_t image, bool credentials_expired, double now);
  // The client was still there when that answer came.
  void resolved(std::size_t image) { seen_[image].filled = true; }
  Response get_manifest(std::size_t image, double now);
  Response get_config(std::size_t image);
  Response get_layer(std::size_t image, const Blob& blob, double offset, double now);
  // Whether the copy of the top layer that has just arrived is bad.
  bool corrupts(std::size_t image);

  void count_bytes(std::size_t image, double bytes) { traffic_[image].bytes += bytes; }
  [[nodiscard]] const std::vector<Traffic>& traffic() const { return traffic_; }

 private:
  struct Seen {
    bool filled = false;
    bool corrupted = false;
    int rejected = 0;
    std::set<std::string> layers;
  };

  int rejection(std::size_t image, Stage stage, double now);
  Response exchange(std::size_t image, int status, double wait);
  Response get_blob(std::size_t image, int status, double wait);
  [[nodiscard]] const Remote& remote_of(std::size_t image) const;

  const Scenario& scenario_;
  std::vector<Seen> seen_;
  std::vector<Traffic> traffic_;
};

}  // namespace pulld::simulation

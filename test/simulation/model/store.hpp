#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simulation/model/scenario.hpp"

namespace pulld::simulation {

// One blob in the runtime's content store, and its snapshot.
struct Stored {
  Blob blob;
  double received = 0;
  double written = 0;  // What an inspection shows, which lags by up to a step.
  double written_at = 0;
  bool partial = false;  // It has an unfinished ingest.
  bool corrupt = false;
  bool committed = false;
  bool unpacked = false;
  bool fetch_locked = false;
  bool unpack_locked = false;
  int holders = 0;  // Leases, images and open writers. Without one it is collected.

  void hold() { ++holders; }
  void let_go();
  void empty();
};

// What a name resolves to.
struct Version {
  Stored* manifest = nullptr;
  Stored* config = nullptr;
  std::vector<Stored*> layers;
  bool on_node = false;
};

struct Lease {
  std::size_t image = 0;
  const Version* version = nullptr;  // The last whose manifest it got.
  std::vector<Stored*> held;
  std::map<const Stored*, double> inherited;
  int looks = 0;  // Inspections since it got the config.
  bool sized = false;

  void hold(Stored& stored);
  [[nodiscard]] bool holds(const Stored& stored) const;
  void release();
};

class Store {
 public:
  explicit Store(const Scenario& scenario);

  Version& resolve(std::size_t image, double now);
  [[nodiscard]] bool has(std::size_t image) const;
  // What the layers take that were not there from the start.
  [[nodiscard]] double disk_use() const;
  static void add_image(Version& version);

 private:
  Stored& entry(const Blob& blob);
  Version make_version(const Image& image, const std::string& suffix);

  const Scenario& scenario_;
  std::map<std::string, Stored> blobs_;
  // For each image, before and after its tag moves. They are made when first asked for.
  std::vector<std::array<std::optional<Version>, 2>> versions_;
};

}  // namespace pulld::simulation

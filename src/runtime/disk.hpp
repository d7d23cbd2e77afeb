#pragma once

#include <optional>
#include <string>

#include "client.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::runtime {

// The size and the free space of the file system that holds this path, or that would.
scheduler::DiskSpace measure_disk(const std::string& path);

// Measures the disk that the runtime's images are on.
class DiskGauge {
 public:
  DiskGauge(Client& client, const Backend& backend) : client_{client}, backend_{backend} {}

  // The reclaimable space costs three calls to the runtime, so it is asked for only when wanted,
  // and is in the readings that follow.
  scheduler::DiskSpace read(bool wants_reclaimable);

 private:
  void ask_reclaimable();

  Client& client_;
  const Backend& backend_;
  bool asking_ = false;
  std::optional<Bytes> reclaimable_;
  Instant reclaimable_at_{};
};

}  // namespace pulld::runtime

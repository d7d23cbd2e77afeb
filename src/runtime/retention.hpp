#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/units.hpp"

// Which leases are pulld's, and which of those that no caller waits for are worth their disk.
namespace pulld::runtime {

// "pulld-IMAGE-UNIQUE", where each part is 16 hexadecimal digits. All that a later pulld needs to
// know is in the id.
std::string make_lease_id(std::string_view image, std::uint64_t unique);
bool is_our_lease(std::string_view id);
// The beginning that the ids of all leases for one image share.
std::string_view image_prefix(std::string_view id);

// Disk use by the name of each blob, ingest and snapshot, so that a shared one counts once.
using Weights = std::map<std::string, Bytes>;

struct ParkedLease {
  Instant since;
  std::optional<Weights> weights;  // Empty until it has been weighed.
};

using ParkedLeases = std::map<std::string, ParkedLease>;  // By id.

struct Disk {
  Bytes total = 0;
  Bytes available = 0;
};

struct Retention {
  std::vector<std::string> surplus;  // The leases to delete.
  Bytes held = 0;                    // By the others.
};

// Keeps the newest leases that fit the limits on age, number and disk.
Retention decide_retention(const ParkedLeases& leases, Instant now, std::optional<Disk> disk);

}  // namespace pulld::runtime

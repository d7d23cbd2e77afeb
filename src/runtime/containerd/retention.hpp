#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "content.hpp"
#include "pulld/base/units.hpp"
#include "pulld/scheduler/policy.hpp"

// Which leases are pulld's, and which of those that no caller waits for are worth their disk.
namespace pulld::runtime {

// "pulld-IMAGE-UNIQUE", where each part is 16 hexadecimal digits.
std::string make_lease_id(std::string_view image, std::uint64_t unique);
bool is_our_lease(std::string_view id);
// The beginning that the ids of all leases for one image share.
std::string_view image_prefix(std::string_view id);

// Disk use by the name of each blob and ingest, so that one that several leases hold counts once.
using DiskUse = std::map<std::string, Bytes>;

// The key of an unfinished blob in DiskUse.
inline std::string ingest_key(const std::string& digest) {
  return "ingest " + digest;
}

struct IdleLease {
  Instant since;               // When it, or a later pull of its image, was last in use.
  std::optional<DiskUse> use;  // Empty until it has been measured.
  WallTime created_at;
  int trims_left = 0;
};

using IdleLeaseMap = std::map<std::string, IdleLease>;  // By id.

struct Disk {
  Bytes total = 0;
  Bytes available = 0;
  scheduler::DiskReserve reserve;
};

struct Retention {
  std::vector<std::string> surplus;  // The leases to delete.
  Bytes held = 0;                    // By the others.
};

// Keeps the newest leases that fit the limits on age, number and disk. A lease whose image is being
// pulled or held may stay until containerd expires it.
Retention decide_retention(const IdleLeaseMap& leases, Instant now, std::optional<Disk> disk,
                           const std::function<bool(const std::string& id)>& is_image_in_use);

}  // namespace pulld::runtime

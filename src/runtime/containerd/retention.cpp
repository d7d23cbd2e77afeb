#include "retention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "pulld/base/limits.hpp"

namespace pulld::runtime {
namespace {

constexpr std::string_view id_prefix = "pulld-";
constexpr std::size_t part_digits = 16;
constexpr std::size_t image_prefix_size = id_prefix.size() + part_digits + 1;

// FNV-1a. std::hash may differ between one build and the next.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_nearly_full(const Disk& disk) {
  const auto share = static_cast<Bytes>(static_cast<double>(disk.total) * disk.reserve.share);
  return disk.available <
         std::max({disk.total / 100 * limits::idle_lease_free_percent, share, disk.reserve.bytes});
}

Bytes budget(std::optional<Disk> disk) {
  if (!disk) return limits::idle_lease_bytes;
  return std::min(limits::idle_lease_bytes, disk->total / 100 * limits::idle_lease_disk_percent);
}

std::vector<const IdleLeaseMap::value_type*> newest_first(const IdleLeaseMap& leases) {
  std::vector<const IdleLeaseMap::value_type*> sorted;
  for (const auto& entry : leases) sorted.push_back(&entry);
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto* one, const auto* other) {
    return one->second.since > other->second.since;
  });
  return sorted;
}

}  // namespace

std::string make_lease_id(std::string_view image, std::uint64_t unique) {
  return fmt::format("{}{:016x}-{:016x}", id_prefix, stable_hash(image), unique);
}

bool is_our_lease(std::string_view id) {
  return id.size() == image_prefix_size + part_digits && id.starts_with(id_prefix) &&
         is_hex(id.substr(id_prefix.size(), part_digits)) && id[image_prefix_size - 1] == '-' &&
         is_hex(id.substr(image_prefix_size));
}

std::string_view image_prefix(std::string_view id) {
  return id.substr(0, image_prefix_size);
}

Retention decide_retention(const IdleLeaseMap& leases, Instant now, std::optional<Disk> disk,
                           const std::function<bool(const std::string& id)>& is_image_in_use) {
  const std::size_t places = disk && is_nearly_full(*disk) ? 0 : limits::idle_leases;
  const DiskUse nothing;
  Retention retention;
  std::size_t kept = 0;
  std::unordered_set<std::string_view> counted;
  for (const auto* entry : newest_first(leases)) {
    const auto& [id, lease] = *entry;
    const DiskUse& use = lease.use ? *lease.use : nothing;
    Bytes adds = 0;
    for (const auto& [name, bytes] : use) adds += counted.contains(name) ? 0 : bytes;

    const bool expired =
        now - lease.since >= (is_image_in_use(id) ? limits::lease_time : limits::idle_lease_time);
    const bool empty = lease.use && use.empty();
    if (expired || empty || kept == places || retention.held + adds > budget(disk)) {
      retention.surplus.push_back(id);
      continue;
    }
    ++kept;
    retention.held += adds;
    for (const auto& item : use) counted.insert(item.first);
  }
  return retention;
}

}  // namespace pulld::runtime

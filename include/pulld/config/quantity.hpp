#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pulld/base/units.hpp"
#include "pulld/config/yaml.hpp"
#include "pulld/scheduler/policy.hpp"

namespace pulld::config {

// Bytes as Kubernetes writes them, such as "500M" or "1.5Gi". A "B" may follow.
std::optional<Bytes> parse_quantity(std::string_view text);
std::string format_quantity(Bytes bytes);

// Raises the reserve to one threshold, such as "15%" or "20Gi". False if the text is none.
bool raise_reserve(scheduler::DiskReserve& reserve, std::string_view threshold);
// The same for one of the kubelet's eviction thresholds, if that is about free disk space.
void raise_to_eviction(scheduler::DiskReserve& reserve, std::string_view signal,
                       std::string_view threshold);
// The same for the kubelet's imageGCHighThresholdPercent.
void raise_to_image_gc(scheduler::DiskReserve& reserve, std::string_view percent);
// The same for all of these in a KubeletConfiguration. Bad values are the kubelet's to refuse.
void raise_to_kubelets(scheduler::DiskReserve& reserve, const yaml::Node& document);

// As the value of backgroundDiskReserve.
std::string format_reserve(const scheduler::DiskReserve& reserve);

}  // namespace pulld::config

#include "pulld/config/quantity.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

namespace pulld::config {
namespace {

constexpr std::string_view prefixes = "KMGTP";
constexpr double largest_quantity = 1e18;

std::optional<double> parse_percent(std::string_view text) {
  double percent = 0;
  const bool valid = RE2::FullMatch(std::string{text}, R"((\d{1,3}(?:\.\d+)?) ?%)", &percent);
  return valid && percent <= 100 ? std::optional{percent} : std::nullopt;
}

// In steps of 0.0001 %, so that a share is the same once it has been written and read again.
double share_of(double percent) {
  return std::round(percent * 1e4) / 1e6;
}

}  // namespace

std::optional<Bytes> parse_quantity(std::string_view text) {
  double number = 0;
  std::string prefix;
  std::string binary;
  if (!RE2::FullMatch(std::string{text}, R"((\d+(?:\.\d+)?(?:[eE]\d+)?) ?(?:([kKMGTP])(i?))?B?)",
                      &number, &prefix, &binary)) {
    return std::nullopt;
  }
  if (!prefix.empty()) {
    const auto power = prefix == "k" ? 1 : prefixes.find(prefix) + 1;
    number *= std::pow(binary.empty() ? 1000 : 1024, power);
  }
  // Kubernetes rounds up too, so that a fraction is never taken for none.
  return number <= largest_quantity ? std::optional{static_cast<Bytes>(std::ceil(number))}
                                    : std::nullopt;
}

std::string format_quantity(Bytes bytes) {
  for (const Bytes base : {1000, 1024}) {
    std::size_t power = 0;
    Bytes rest = bytes;
    for (; rest > 0 && rest % base == 0 && power < prefixes.size(); rest /= base) ++power;
    if (power == 0) continue;
    const char prefix = power == 1 && base == 1000 ? 'k' : prefixes[power - 1];
    return fmt::format("{}{}{}", rest, prefix, base == 1024 ? "i" : "");
  }
  return std::to_string(bytes);
}

bool raise_reserve(scheduler::DiskReserve& reserve, std::string_view threshold) {
  const auto percent = parse_percent(threshold);
  const auto bytes = parse_quantity(threshold);
  if (percent) reserve.share = std::max(reserve.share, share_of(*percent));
  if (bytes) reserve.bytes = std::max(reserve.bytes, *bytes);
  return percent || bytes;
}

void raise_to_eviction(scheduler::DiskReserve& reserve, std::string_view signal,
                       std::string_view threshold) {
  // To the kubelet, 100% switches a threshold off.
  if ((signal == "imagefs.available" || signal == "nodefs.available") && threshold != "100%") {
    raise_reserve(reserve, threshold);
  }
}

void raise_to_image_gc(scheduler::DiskReserve& reserve, std::string_view percent) {
  if (const auto used = parse_percent(std::string{percent} + '%')) {
    reserve.share = std::max(reserve.share, share_of(100 - *used));
  }
}

void raise_to_kubelets(scheduler::DiskReserve& reserve, const yaml::Node& document) {
  if (const yaml::Node* percent = document.find("imageGCHighThresholdPercent")) {
    raise_to_image_gc(reserve, percent->text);
  }
  for (const char* key : {"evictionHard", "evictionSoft"}) {
    const yaml::Node* thresholds = document.find(key);
    if (thresholds == nullptr) continue;
    for (const yaml::Entry& entry : thresholds->entries) {
      raise_to_eviction(reserve, entry.key, entry.value.text);
    }
  }
}

std::string format_reserve(const scheduler::DiskReserve& reserve) {
  const std::string share = yaml::quote(fmt::format("{:.7g}%", reserve.share * 100));
  return reserve.bytes == 0 ? share
                            : fmt::format("[{}, {}]", share, format_quantity(reserve.bytes));
}

}  // namespace pulld::config

#include "pulld/base/text.hpp"

#include <fmt/core.h>
#include <utf8proc.h>

#include <array>

namespace pulld {
namespace {

// Control characters, line separators and the marks that change the direction of text.
bool steers_display(utf8proc_int32_t value) {
  return value < 0x20 || (value >= 0x7F && value <= 0x9F) || value == 0x61C || value == 0x200E ||
         value == 0x200F || (value >= 0x2028 && value <= 0x202E) ||
         (value >= 0x2066 && value <= 0x2069);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t decoded = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
    const std::size_t length = decoded > 0 ? decoded : 1;
    if (decoded > 0 && !steers_display(point)) {
      safe += text.substr(0, length);
    } else if (length == 1) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else {
      safe += fmt::format("\\u{:04x}", point);
    }
    text.remove_prefix(length);
  }
  return safe;
}

std::string format_bytes(Bytes bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array units{"kB", "MB", "GB", "TB"};
  double value = static_cast<double>(bytes) / 1000;
  std::size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  return fmt::format("{:.{}f} {}", value, value < 99.95 ? 1 : 0, units.at(unit));
}

std::string format_elapsed(Duration duration) {
  const auto millis = std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
  const auto seconds = millis / 1000;
  if (seconds < 1) return fmt::format("{}ms", millis);
  if (seconds < 10) return fmt::format("{}.{}s", seconds, millis % 1000 / 100);
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

}  // namespace pulld

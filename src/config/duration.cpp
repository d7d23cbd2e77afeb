#include "pulld/config/duration.hpp"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <re2/re2.h>

namespace pulld::config {

std::optional<Duration> parse_duration(std::string_view text) {
  // Abseil reads Go's durations, except for the two micro signs and for a fraction so long that it
  // overflows. The digits after the fifteenth are worth less than a nanosecond.
  std::string plain = absl::StrReplaceAll(std::string{text}, {{"\u00b5", "u"}, {"\u03bc", "u"}});
  RE2::GlobalReplace(&plain, R"((\.\d{15})\d+)", R"(\1)");
  absl::Duration duration;
  if (!absl::ParseDuration(plain, &duration) ||
      absl::AbsDuration(duration) > absl::FromChrono(Duration::max())) {
    return std::nullopt;
  }
  return absl::ToChronoNanoseconds(duration);
}

std::string format_duration(Duration duration) {
  return duration == Duration::zero() ? "0s" : absl::FormatDuration(absl::FromChrono(duration));
}

}  // namespace pulld::config

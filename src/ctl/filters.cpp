#include "filters.hpp"

#include <re2/re2.h>

#include "failure.hpp"
#include "pulld/base/text.hpp"
#include "pulld/config/duration.hpp"

namespace pulld::ctl {
namespace {

// Go's durations, with days in front, and with the minus that journalctl wants or without.
std::optional<absl::Duration> parse_age(const std::string& text) {
  std::string days;
  std::string rest;
  if (!RE2::FullMatch(text, R"(-?(?:(\d{1,5}(?:\.\d+)?)d)?([\d.].*)?)", &days, &rest) ||
      (days.empty() && rest.empty())) {
    return std::nullopt;
  }
  const auto part = rest.empty() ? Duration{} : config::parse_duration(rest);
  if (!part) return std::nullopt;
  return absl::Hours(24) * (days.empty() ? 0 : std::stod(days)) + absl::FromChrono(*part);
}

std::optional<absl::Time> parse_date_and_time(const std::string& text, absl::TimeZone zone) {
  for (const std::string format : {"%F%ET%R:%E*S", "%F %R:%E*S", "%F%ET%R", "%F %R", "%F"}) {
    for (const char* offset : {"", " %Ez"}) {
      absl::Time time;
      if (absl::ParseTime(format + offset, text, zone, &time, nullptr)) return time;
    }
  }
  return std::nullopt;
}

std::optional<absl::Time> parse_time(const std::string& text, absl::Time now, absl::TimeZone zone) {
  if (const auto age = parse_age(text)) return now - *age;
  const absl::CivilDay today = absl::ToCivilDay(now, zone);
  if (text == "now") return now;
  if (text == "today") return absl::FromCivil(today, zone);
  if (text == "yesterday") return absl::FromCivil(today - 1, zone);
  if (RE2::PartialMatch(text, R"(^\d{4}-)")) return parse_date_and_time(text, zone);
  // A time of day is the last such one, so that 22:00 in the morning means last night.
  for (const absl::CivilDay day : {today, today - 1}) {
    const auto time = parse_date_and_time(absl::FormatCivilTime(day) + "T" + text, zone);
    if (time && *time <= now) return time;
  }
  return std::nullopt;
}

double unix_seconds(absl::Time time) {
  return absl::ToDoubleSeconds(time - absl::UnixEpoch());
}

}  // namespace

api::Pod parse_pod(const std::string& text) {
  std::string pod_namespace;
  std::string name;
  if (!RE2::FullMatch(printable(text), "(?:([^/]+)/)?([^/]+)", &pod_namespace, &name)) {
    throw Failure{Exit::usage, "--pod takes NAMESPACE/NAME or NAME, not \"" + text + "\""};
  }
  api::Pod pod;
  pod.set_pod_namespace(pod_namespace);
  pod.set_name(name);
  return pod;
}

api::Period parse_period(const std::optional<std::string>& since,
                         const std::optional<std::string>& until, absl::Time now,
                         absl::TimeZone zone) {
  const auto read = [&](const std::string& option, const std::string& text) {
    if (const auto time = parse_time(text, now, zone)) return unix_seconds(*time);
    throw Failure{Exit::usage, option +
                                   " takes a duration such as 90m or 7d, or a time such as 22:00 "
                                   "or 2026-12-30T22:00:00Z, not \"" +
                                   text + "\""};
  };
  api::Period period;
  if (since) period.set_since(read("--since", *since));
  if (until) period.set_until(read("--until", *until));
  if (since && until && period.since() > period.until()) {
    throw Failure{Exit::usage, "--since " + *since + " is after --until " + *until};
  }
  return period;
}

}  // namespace pulld::ctl

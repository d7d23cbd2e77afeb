#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "proto/admin.pb.h"

// Reads --pod, --since and --until. Both functions throw a Failure that says what they take.
namespace pulld::ctl {

namespace api = admin::v1;

api::Pod parse_pod(const std::string& text);

// Each end is a duration before `now`, or a time, which is in `zone` unless it names its own.
api::Period parse_period(const std::optional<std::string>& since,
                         const std::optional<std::string>& until, absl::Time now,
                         absl::TimeZone zone = absl::LocalTimeZone());

}  // namespace pulld::ctl

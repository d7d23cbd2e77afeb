#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/admin.pb.h"
#include "table.hpp"

// `pullctl report`: what its figures mean, for the table and the JSON alike, and the table.
namespace pulld::ctl {

namespace api = admin::v1;

double total(const api::WaitTimes& waited);
// False if none of the running time could be split into downloading and unpacking.
bool is_split(const api::WaitTimes& waited);
// Empty if no call waited. A refused one does not.
std::optional<double> mean_wait(const api::Figures& figures);
// Whether the mean shows that a hand-over has cut the longest wait into parts.
bool longest_wait_is_partial(const api::Figures& figures);
// Empty if it happened, and was never measured.
std::optional<std::int64_t> known_bytes(const api::Measured& measured);
// False if no pull showed its progress, so that a stall could not have been seen.
bool shows_stalls(const api::Figures& figures);

// In the node's time zone, in a form that --since takes.
std::string local_time(double unix_seconds);

Lines report_view(const api::ReportResponse& report, const Screen& screen);

}  // namespace pulld::ctl

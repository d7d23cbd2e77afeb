#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proto/admin.pb.h"
#include "table.hpp"

// The admin service's answers, for people.
namespace pulld::ctl {

namespace api = admin::v1;

// `pod` is the one that the status was asked for, if any.
Lines status_view(const api::StatusResponse& status, const Screen& screen,
                  const std::optional<std::string>& pod = std::nullopt);

// The table of status_view alone; empty if there are no pulls.
Lines pulls_view(const api::StatusResponse& status, const Screen& screen);

Lines history_view(const api::HistoryResponse& history, std::int64_t now_unix_seconds,
                   const Screen& screen);

Lines cancel_view(const api::CancelResponse& cancelled);

}  // namespace pulld::ctl

#pragma once

#include <cstdint>
#include <string>

#include "proto/admin.pb.h"
#include "table.hpp"

// The admin service's answers, for people.
namespace pulld::ctl {

namespace api = admin::v1;

Lines status_view(const api::StatusResponse& status, const Screen& screen);

// The table of status_view alone; empty if there are no pulls.
Lines pulls_view(const api::StatusResponse& status, const Screen& screen);

Lines history_view(const api::HistoryResponse& history, std::int64_t now_unix_seconds,
                   const Screen& screen);

Lines cancel_view(const api::CancelResponse& cancelled);

}  // namespace pulld::ctl

#pragma once

#include "proto/admin.pb.h"
#include "table.hpp"

// Whether the node has the images that its configuration asks for.
namespace pulld::ctl {

namespace api = admin::v1;

// Whether every entry of prePullImages is present.
bool is_warm(const api::WarmResponse& warmth);

Lines warmth_view(const api::WarmResponse& warmth, const Screen& screen);

}  // namespace pulld::ctl

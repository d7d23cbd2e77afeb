#pragma once

#include "pulld/base/tree.hpp"

// The drop-ins that plan_watch writes for pulld-watch.
namespace pulld::setup {

inline constexpr const char* watch_unit = "pulld-watch.service";
// It comes before `systemctl edit`'s override.conf, so that the operator has the last word.
inline constexpr const char* watch_drop_in =
    "/etc/systemd/system/pulld-watch.service.d/10-setup.conf";

// A drop-in as it may be shown: the kubelet's variables can hold a password.
Content without_variable_values(Content drop_in);

}  // namespace pulld::setup

#pragma once

#include "pulld/engine/engine.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/server/front.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::server {

// The service in proto/admin.proto, for Front. The arguments must outlive the methods.
Methods admin_methods(engine::Engine& engine, runtime::Runtime& runtime,
                      const telemetry::Telemetry& telemetry);

}  // namespace pulld::server

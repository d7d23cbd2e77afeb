#pragma once

#include <memory>

#include "pulld/engine/engine.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/upstream.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::server {

// What relayed calls use.
struct RelayContext {
  boost::asio::io_context& io;
  runtime::Upstream& upstream;
  telemetry::Telemetry& telemetry;
  const engine::Engine& engine;  // For the settings in force.
};

// Passes an ImageService call through to the runtime. If that is away, the call waits for it.
void relay(RelayContext& context, const std::shared_ptr<rpc::IncomingCall>& call);

}  // namespace pulld::server

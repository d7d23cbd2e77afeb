#pragma once

#include <memory>

#include "pulld/engine/engine.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/private_images.hpp"
#include "pulld/runtime/upstream.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::server {

// What relayed calls use.
struct RelayContext {
  boost::asio::io_context& io;
  runtime::Upstream& upstream;
  runtime::PrivateImages& private_images;
  telemetry::Telemetry& telemetry;
  engine::Engine& engine;
};

// Passes an ImageService call through to the runtime. If that is away, the call waits for it.
void relay(RelayContext& context, const std::shared_ptr<rpc::IncomingCall>& call);

}  // namespace pulld::server

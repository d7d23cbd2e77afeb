#pragma once

#include "pulld/rpc/reply.hpp"

namespace pulld::server {

// The only headers that pulld passes on: W3C trace context and baggage, within the standard's
// sizes, and with values that gRPC will send.
rpc::Headers trace_headers(const rpc::Headers& received);

}  // namespace pulld::server

#pragma once

#include <memory>

#include "client.hpp"
#include "progress_source.hpp"
#include "pulld/runtime/runtime.hpp"

namespace pulld::runtime {

// Runs each pull under a containerd lease, which keeps its bytes and shows its progress.
std::unique_ptr<ProgressSource> make_containerd_source(boost::asio::io_context& io, Client& client,
                                                       const Backend& backend,
                                                       telemetry::Telemetry& telemetry);

}  // namespace pulld::runtime

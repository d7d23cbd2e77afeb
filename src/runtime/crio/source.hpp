#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "client.hpp"
#include "progress_source.hpp"
#include "pulld/runtime/runtime.hpp"

namespace pulld::runtime {

// Reads each pull's progress from the folder in which CRI-O stages its blobs. `sight_changed` says
// why those folders cannot be seen, or that they can be again.
std::unique_ptr<ProgressSource> make_crio_source(
    boost::asio::io_context& io, Client& client, const Backend& backend,
    std::function<void(std::optional<Obstacle>)> sight_changed);

}  // namespace pulld::runtime

#pragma once

#include <string_view>

#include "pulld/rpc/reply.hpp"
#include "pulld/scheduler/inputs.hpp"

namespace pulld::runtime {

// The runtime is not there, or has not finished starting.
bool is_away(const rpc::Status& status);

// How a PullImage ended; the result has no progress. Runtimes give the cause only as text. That
// text also holds the image's name, which a pod's author chooses, so only phrases that no name can
// supply count.
scheduler::AttemptResult classify(const rpc::Status& status);

// Whether the error says that this registry is down, and cannot be hiding a refusal, such as 429.
bool means_outage(const rpc::Status& status, std::string_view registry);

// Whether the error is one that a registry gives if it does not take a Range header.
bool may_refuse_range(const rpc::Status& status);

// Whether a containerd of this version, such as "v2.1.4", shares its download permits among pulls.
bool may_share_permits(std::string_view version);

// Whether it is known to run a PullImage under the lease in its header.
bool is_known_to_honour_leases(std::string_view version);

}  // namespace pulld::runtime

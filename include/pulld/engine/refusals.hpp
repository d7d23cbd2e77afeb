#pragma once

#include <string>

#include "pulld/config/rules.hpp"
#include "pulld/rpc/reply.hpp"
#include "pulld/scheduler/effects.hpp"
#include "pulld/scheduler/policy.hpp"

// Every error that pulld gives in its own name. The kubelet shows the text of an UNKNOWN error
// bare in the pod's event, and wraps any other in "rpc error: code = ...".
namespace pulld::engine::refusals {

// For any result but success and error, which are the runtime's to word.
rpc::Reply of(const scheduler::Answer& answer, const scheduler::Policy& policy,
              const std::string& runtime_socket);

rpc::Reply cancelled();
rpc::Reply pod_gone();
rpc::Reply cannot_keep_private();
rpc::Reply runtime_away(const std::string& socket);
rpc::Reply against_policy(const config::Violation& violation);
rpc::Reply not_served();
rpc::Reply no_request();

}  // namespace pulld::engine::refusals

#pragma once

#include <chrono>
#include <string_view>

#include "kubeconfig.hpp"

namespace pulld::watch {

using WallTime = std::chrono::system_clock::time_point;

struct ExecCredential {
  ClientIdentity identity;
  WallTime expiry = WallTime::max();
};

Result<ExecCredential> parse_exec_credential(std::string_view output, std::string_view api_version);

}  // namespace pulld::watch

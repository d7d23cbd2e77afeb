#include "pulld/telemetry/explain.hpp"

#include "pulld/base/text.hpp"

namespace pulld::telemetry {

std::string explain(const scheduler::PullStatus& pull) {
  using scheduler::WaitReason;
  switch (pull.reason) {
    case WaitReason::none:
      return pull.without_slot ? "running without a slot" : "";
    case WaitReason::pulls_ahead:
      if (pull.ahead == 0) return "next in line";
      return std::to_string(pull.ahead) + (pull.ahead == 1 ? " pull ahead" : " pulls ahead");
    case WaitReason::node_token:
      return "held by the node's rate limit";
    case WaitReason::registry_token:
      return "held by the registry's rate limit";
    case WaitReason::registry_limit:
      return "registry at its limit of parallel pulls";
    case WaitReason::registry_cooldown:
      return "registry cooling down for " + format_elapsed(pull.wait);
    case WaitReason::retry:
      return "retrying in " + format_elapsed(pull.wait);
    case WaitReason::io_pressure:
      return "the node's I/O pressure is high";
    case WaitReason::cores_busy:
      return "the cores are busy unpacking";
    case WaitReason::admissions_paused:
      return "admissions paused for " + format_elapsed(pull.wait);
    case WaitReason::runtime_away:
      return "the runtime is unreachable";
    case WaitReason::shared_layer:
      return "another pull holds a layer it needs";
    case WaitReason::download_permit:
      return "waiting for a containerd download permit";
    case WaitReason::no_bytes:
      return "no bytes for " + format_elapsed(pull.wait);
    case WaitReason::disk_space:
      return "waiting for disk space";
    case WaitReason::bandwidth_cap:
      return "held by the background bandwidth cap for " + format_elapsed(pull.wait);
  }
  return {};
}

}  // namespace pulld::telemetry

#include "pulld/scheduler/names.hpp"

namespace pulld::scheduler {

std::string_view name(Priority priority) {
  switch (priority) {
    case Priority::critical:
      return "critical";
    case Priority::normal:
      return "normal";
    case Priority::background:
      return "background";
  }
  return "unknown";
}

std::string_view name(RetryCause cause) {
  switch (cause) {
    case RetryCause::throttled:
      return "throttled";
    case RetryCause::transient:
      return "transient";
    case RetryCause::runtime_away:
      return "runtime_away";
    case RetryCause::cannot_resume:
      return "cannot_resume";
    case RetryCause::corrupt:
      return "corrupt";
    case RetryCause::disk_full:
      return "disk_full";
  }
  return "unknown";
}

std::string_view name(PauseReason reason) {
  switch (reason) {
    case PauseReason::preempted:
      return "preempted";
    case PauseReason::link_full:
      return "link_full";
    case PauseReason::cores_busy:
      return "cores_busy";
    case PauseReason::permits:
      return "permits";
    case PauseReason::layer:
      return "layer";
    case PauseReason::displaced:
      return "displaced";
    case PauseReason::reconnect:
      return "reconnect";
    case PauseReason::disk_space:
      return "disk_space";
    case PauseReason::bandwidth_cap:
      return "bandwidth_cap";
  }
  return "unknown";
}

std::string_view name(PullResult result) {
  switch (result) {
    case PullResult::success:
      return "success";
    case PullResult::error:
      return "error";
    case PullResult::abandoned:
      return "abandoned";
    case PullResult::cancelled:
      return "cancelled";
    case PullResult::no_progress:
      return "no_progress";
    case PullResult::timeout:
      return "timeout";
    case PullResult::runtime_away:
      return "runtime_away";
    case PullResult::queue_full:
      return "queue_full";
    case PullResult::shutdown:
      return "shutdown";
    case PullResult::no_space:
      return "no_space";
    case PullResult::login_spent:
      return "login_spent";
    case PullResult::pod_gone:
      return "pod_gone";
  }
  return "unknown";
}

std::string_view name(PullState state) {
  switch (state) {
    case PullState::queued:
      return "queued";
    case PullState::paused:
      return "paused";
    case PullState::backing_off:
      return "backing_off";
    case PullState::resolving:
      return "resolving";
    case PullState::downloading:
      return "downloading";
    case PullState::unpacking:
      return "unpacking";
    case PullState::stalled:
      return "stalled";
  }
  return "unknown";
}

std::string_view name(WaitReason reason) {
  switch (reason) {
    case WaitReason::none:
      return "none";
    case WaitReason::pulls_ahead:
      return "pulls_ahead";
    case WaitReason::node_token:
      return "node_token";
    case WaitReason::registry_token:
      return "registry_token";
    case WaitReason::registry_limit:
      return "registry_limit";
    case WaitReason::registry_cooldown:
      return "registry_cooldown";
    case WaitReason::retry:
      return "retry";
    case WaitReason::io_pressure:
      return "io_pressure";
    case WaitReason::cores_busy:
      return "cores_busy";
    case WaitReason::admissions_paused:
      return "admissions_paused";
    case WaitReason::runtime_away:
      return "runtime_away";
    case WaitReason::shared_layer:
      return "shared_layer";
    case WaitReason::download_permit:
      return "download_permit";
    case WaitReason::no_bytes:
      return "no_bytes";
    case WaitReason::disk_space:
      return "disk_space";
    case WaitReason::bandwidth_cap:
      return "bandwidth_cap";
  }
  return "unknown";
}

}  // namespace pulld::scheduler

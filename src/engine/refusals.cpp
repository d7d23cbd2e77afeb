#include "pulld/engine/refusals.hpp"

#include "pulld/base/text.hpp"
#include "pulld/config/duration.hpp"

namespace pulld::engine::refusals {
namespace {

using rpc::Code;

rpc::Reply refusal(Code code, const std::string& text) {
  return rpc::failure(code, "pulld: " + text);
}

std::string describe(const scheduler::Shortage& shortage) {
  const std::string needed = format_bytes(shortage.needed);
  const std::string room = format_bytes(shortage.room);
  if (shortage.for_reserve) {
    return "no space left for a background pull: it needs about " + needed +
           " more of the disk, and only " + room +
           " is free before the kubelet's thresholds (backgroundDiskReserve)";
  }
  return "no space left on the node's disk for this image: it needs at least " + needed +
         " more, and at most " + room + " can be had, even after the kubelet's image GC";
}

}  // namespace

rpc::Reply of(const scheduler::Answer& answer, const scheduler::Policy& policy,
              const std::string& runtime_socket) {
  using scheduler::PullResult;
  switch (answer.result) {
    case PullResult::cancelled:
      return cancelled();
    case PullResult::pod_gone:
      return pod_gone();
    case PullResult::no_progress:
      return refusal(Code::unknown, "the pull made no progress for " +
                                        config::format_duration(policy.progress_timeout) +
                                        " (imagePullProgressTimeout)");
    case PullResult::timeout:
      return refusal(Code::unknown, "the pull did not finish within " +
                                        config::format_duration(policy.pull_timeout) +
                                        " (imagePullTimeout)");
    case PullResult::runtime_away:
      return runtime_away(runtime_socket);
    case PullResult::queue_full:
      return refusal(Code::resource_exhausted,
                     "the queue is full: too many pulls are waiting on this node");
    case PullResult::shutdown:
      return refusal(Code::unavailable, "shutting down; the next pull resumes this one");
    case PullResult::no_space:
      return refusal(Code::unknown, describe(answer.shortage));
    case PullResult::login_spent:
      return refusal(Code::unknown,
                     "the pull was stuck, and its login works only once; the "
                     "kubelet's next try brings another");
    case PullResult::success:
    case PullResult::error:
    case PullResult::abandoned:
      break;
  }
  return refusal(Code::internal, "the pull ended without a reply from the runtime");
}

rpc::Reply cancelled() {
  return refusal(Code::unknown, "an operator cancelled this pull");
}

rpc::Reply pod_gone() {
  return refusal(Code::unknown, "the pull was stopped, as its pod has been deleted or has ended");
}

rpc::Reply cannot_keep_private() {
  return refusal(Code::failed_precondition,
                 "this runtime cannot keep an image private; pass --for-all-pods if every pod on "
                 "the node may use it");
}

rpc::Reply runtime_away(const std::string& socket) {
  return refusal(Code::unavailable, "cannot reach the container runtime at " + printable(socket));
}

rpc::Reply against_policy(const config::Violation& violation) {
  return rpc::failure(Code::unknown, violation.message);
}

rpc::Reply not_served() {
  return refusal(Code::unimplemented,
                 "this socket serves only runtime.v1.ImageService and pulld's admin service");
}

rpc::Reply no_request() {
  return refusal(Code::internal, "the call ended without a request message");
}

}  // namespace pulld::engine::refusals

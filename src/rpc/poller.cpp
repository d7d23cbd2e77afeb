#include "pulld/rpc/poller.hpp"

#include <absl/synchronization/mutex.h>
#include <grpcpp/alarm.h>
#include <pthread.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <cstdlib>
#include <utility>

#include "completions.hpp"

namespace pulld::rpc {

Completions::Completions(boost::asio::io_context& io)
    : io_{io}, queue_{builder_.AddCompletionQueue()}, thread_{[this] { post_results(); }} {}

// gRPC demands that every operation has ended before its queue is destroyed.
Completions::~Completions() {
  grpc::Alarm stop;
  stop.Set(queue(), gpr_inf_past(GPR_CLOCK_MONOTONIC), this);
  thread_.join();

  operations_.remove_and_dispose_if([](const Operation& operation) { return operation.posted; },
                                    std::default_delete<Operation>{});
  for (const Operation& operation : operations_) {
    if (operation.cancel) operation.cancel();
  }
  queue_->Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) delete static_cast<Operation*>(tag);
}

void* Completions::tag(std::unique_ptr<Operation> operation) {
  operations_.push_back(*operation);
  return operation.release();
}

void* Completions::tag(std::function<void(bool)> done, std::function<void()> cancel) {
  auto operation = std::make_unique<Operation>();
  operation->done = std::move(done);
  operation->cancel = std::move(cancel);
  return tag(std::move(operation));
}

void Completions::post_results() {
  pthread_setname_np(pthread_self(), "rpc");
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok) && tag != this) {
    auto* operation = static_cast<Operation*>(tag);
    operation->posted = true;
    boost::asio::post(io_, [operation, ok] { std::unique_ptr<Operation>(operation)->done(ok); });
  }
}

Poller::Poller(boost::asio::io_context& io) {
  // The backup poller wakes every five seconds for channels that nobody polls; ours always are.
  setenv("GRPC_CLIENT_CHANNEL_BACKUP_POLL_INTERVAL_MS", "0", 1);
  // Debian's Abseil keeps its debugging aid on: a graph of lock order, updated at each gRPC lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  completions_ = std::make_unique<Completions>(io);
}

Poller::~Poller() = default;

}  // namespace pulld::rpc

#include "support/rpc_client.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <condition_variable>
#include <mutex>
#include <ostream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace pulld::test {
namespace {

std::string to_string(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  (void)buffer.Dump(&slices);
  std::string bytes;
  for (const auto& slice : slices) bytes.append(slice.begin(), slice.end());
  return bytes;
}

std::shared_ptr<grpc::Channel> open_channel(const Path& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, mebibyte);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 100);
  return grpc::CreateCustomChannel("unix://" + socket.string(), grpc::InsecureChannelCredentials(),
                                   arguments);
}

}  // namespace

// Has one operation outstanding at a time, whose tag is this object.
struct Call::State {
  void start(grpc::GenericStub& stub, grpc::CompletionQueue& queue, const std::string& request,
             const CallOptions& options) {
    if (options.timeout) context.set_deadline(std::chrono::system_clock::now() + *options.timeout);
    for (const auto& [key, value] : options.metadata) context.AddMetadata(key, value);
    context.set_wait_for_ready(options.wait_for_ready);
    // Headers and request leave together, as they do from a unary client.
    context.set_initial_metadata_corked(true);
    stream = stub.PrepareCall(&context, method, &queue);
    stream->StartCall(nullptr);
    const grpc::Slice slice{request};
    stream->WriteLast(grpc::ByteBuffer{&slice, 1}, {}, this);
  }

  // Handles the end of the outstanding operation. False once the call is over.
  bool proceed(bool ok) {
    const std::lock_guard lock{mutex};
    if (step == Step::finishing) {
      reply.code = static_cast<Code>(status.error_code());
      reply.error = status.error_message();
      reply.details = status.error_details();
      ended_at = now();
      ended.notify_all();
      return false;
    }
    if (step == Step::reading && !ok) {
      step = Step::finishing;
      stream->Finish(&status, this);
      return true;
    }
    if (step == Step::reading) reply.messages.push_back(to_string(incoming));
    step = Step::reading;
    stream->Read(&incoming, this);
    return true;
  }

  enum class Step { writing, reading, finishing };

  std::string method;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  grpc::ByteBuffer incoming;
  grpc::Status status;
  std::mutex mutex;
  std::condition_variable ended;
  Step step = Step::writing;
  Reply reply;
  std::optional<Instant> ended_at;
};

const std::string& Reply::body() const {
  if (ok() && messages.size() == 1) return messages.front();
  std::ostringstream text;
  text << "expected one message, got " << *this;
  throw std::runtime_error(text.str());
}

std::ostream& operator<<(std::ostream& out, const Reply& reply) {
  return out << "{code " << static_cast<int>(reply.code) << ", \"" << reply.error << "\", "
             << reply.messages.size() << " messages}";
}

bool Call::done() const {
  const std::lock_guard lock{state_->mutex};
  return state_->ended_at.has_value();
}

Reply Call::wait(Duration limit) const {
  std::unique_lock lock{state_->mutex};
  if (!state_->ended.wait_for(lock, limit, [this] { return state_->ended_at.has_value(); })) {
    throw std::runtime_error("no answer to " + state_->method);
  }
  return state_->reply;
}

Instant Call::ended_at() const {
  wait();
  return state_->ended_at.value_or(Instant{});
}

std::size_t Call::received() const {
  const std::lock_guard lock{state_->mutex};
  return state_->reply.messages.size();
}

void Call::cancel() const {
  state_->context.TryCancel();
}

struct RpcClient::Connection {
  explicit Connection(const Path& socket) : stub{open_channel(socket)} {}

  void serve() {
    void* tag = nullptr;
    for (bool ok = false; queue.Next(&tag, &ok);) {
      // Also keeps a call from proceeding before start() has returned.
      const std::lock_guard lock{mutex};
      if (static_cast<Call::State*>(tag)->proceed(ok)) continue;
      calls.erase(tag);
      if (calls.empty()) drained.notify_all();
    }
  }

  grpc::GenericStub stub;
  grpc::CompletionQueue queue;
  std::mutex mutex;
  std::condition_variable drained;
  std::map<void*, std::shared_ptr<Call::State>> calls;
  std::thread thread;  // Started by the first asynchronous call.
};

RpcClient::RpcClient(const Path& socket) : connection_{std::make_unique<Connection>(socket)} {}

RpcClient::~RpcClient() {
  {
    std::unique_lock lock{connection_->mutex};
    for (const auto& entry : connection_->calls) entry.second->context.TryCancel();
    connection_->drained.wait(lock, [this] { return connection_->calls.empty(); });
  }
  connection_->queue.Shutdown();
  if (connection_->thread.joinable()) connection_->thread.join();
}

Call RpcClient::start(const std::string& method, const std::string& request,
                      const CallOptions& options) {
  auto state = std::make_shared<Call::State>();
  state->method = method;
  const std::lock_guard lock{connection_->mutex};
  if (!connection_->thread.joinable()) {
    connection_->thread = std::thread{[this] { connection_->serve(); }};
  }
  connection_->calls.emplace(state.get(), state);
  state->start(connection_->stub, connection_->queue, request, options);
  return Call{state};
}

Reply RpcClient::call(const std::string& method, const std::string& request,
                      const CallOptions& options) {
  grpc::CompletionQueue queue;
  Call::State state;
  state.method = method;
  state.start(connection_->stub, queue, request, options);
  const auto deadline = std::chrono::system_clock::now() + patience;
  bool gave_up = false;
  void* tag = nullptr;
  bool ok = false;
  do {
    if (gave_up || queue.AsyncNext(&tag, &ok, deadline) == grpc::CompletionQueue::TIMEOUT) {
      gave_up = true;
      state.context.TryCancel();
      queue.Next(&tag, &ok);
    }
  } while (state.proceed(ok));
  if (gave_up) throw std::runtime_error("no answer to " + method);
  return std::move(state.reply);
}

}  // namespace pulld::test

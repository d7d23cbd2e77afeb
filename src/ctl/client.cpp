#include "client.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <optional>

namespace pulld::ctl {
namespace {

using std::chrono::system_clock;

constexpr std::chrono::seconds answer_time{10};
constexpr const char* admin_service = "/pulld.admin.v1.Admin/";

struct Call {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer response;
  grpc::Status status;
  rpc::Respond done;
};

std::shared_ptr<grpc::Channel> open_channel(const std::string& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, mebibyte);  // It includes an error's text.
  return grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments);
}

rpc::Reply reply_of(const Call& call) {
  rpc::Reply reply =
      rpc::failure(static_cast<rpc::Code>(call.status.error_code()), call.status.error_message());
  grpc::Slice bytes;
  if (call.status.ok() && call.response.DumpToSingleSlice(&bytes).ok()) {
    reply.body.assign(bytes.begin(), bytes.end());
  }
  return reply;
}

Failure failure_of(const rpc::Status& status, const std::string& socket) {
  const std::string prefix = "cannot reach pulld at " + socket + ": ";
  if (status.code == rpc::Code::deadline_exceeded) {
    return {Exit::unreachable, prefix + "it does not answer"};
  }
  if (status.code == rpc::Code::unimplemented) {
    return {Exit::unreachable, prefix + "another program, or an older pulld, listens there"};
  }
  if (status.code == rpc::Code::invalid_argument) return {Exit::usage, status.message};
  if (status.code != rpc::Code::unavailable) return {Exit::failed, status.message};
  const bool there = ::access(socket.c_str(), W_OK) == 0;
  const int cause = there ? ECONNREFUSED : errno;
  if (there && !status.message.ends_with(std::strerror(cause))) {
    return {Exit::unreachable, prefix + status.message};
  }
  return {Exit::unreachable,
          prefix + std::strerror(cause) + (cause == EACCES ? "; run as root" : "; is it running?")};
}

}  // namespace

struct Client::Connection {
  explicit Connection(const std::string& socket) : stub{open_channel(socket)} {}

  grpc::GenericStub stub;
  grpc::CompletionQueue queue;
  std::map<void*, std::unique_ptr<Call>> calls;  // By tag.
};

Client::Client(std::string socket)
    : socket_{std::move(socket)}, connection_{std::make_unique<Connection>(socket_)} {}

Client::~Client() {
  for (const auto& [tag, call] : connection_->calls) call->context.TryCancel();
  connection_->queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (connection_->queue.Next(&tag, &ok)) connection_->calls.erase(tag);
}

void Client::start(const std::string& method, const std::string& request, rpc::Respond done,
                   rpc::Deadline deadline) {
  start_at(admin_service + method, request, std::move(done), deadline);
}

void Client::start_at(const std::string& path, const std::string& request, rpc::Respond done,
                      rpc::Deadline deadline) {
  auto call = std::make_unique<Call>();
  call->done = std::move(done);
  call->context.set_deadline(deadline);
  const grpc::Slice bytes{request};
  call->reader =
      connection_->stub.PrepareUnaryCall(&call->context, path, {&bytes, 1}, &connection_->queue);
  call->reader->StartCall();
  void* const tag = call.get();
  call->reader->Finish(&call->response, &call->status, tag);
  connection_->calls.emplace(tag, std::move(call));
}

void Client::wait(Duration limit) {
  void* tag = nullptr;
  bool ok = false;
  const auto event = connection_->queue.AsyncNext(&tag, &ok, system_clock::now() + limit);
  if (event != grpc::CompletionQueue::GOT_EVENT) return;
  const auto ended = connection_->calls.extract(tag);
  ended.mapped()->done(reply_of(*ended.mapped()));
}

rpc::Reply Client::call_at(const std::string& path, const std::string& request) {
  std::optional<rpc::Reply> reply;
  start_at(
      path, request, [&reply](rpc::Reply answer) { reply = std::move(answer); },
      system_clock::now() + answer_time);
  while (!reply) wait(answer_time);
  return std::move(*reply);
}

rpc::Status Client::try_call(const std::string& path) {
  return call_at(path, "").status;
}

std::string Client::call_bytes(const std::string& method, const std::string& request) {
  rpc::Reply reply = call_at(admin_service + method, request);
  if (!reply.status.ok()) throw failure_of(reply.status, socket_);
  return std::move(reply.body);
}

}  // namespace pulld::ctl

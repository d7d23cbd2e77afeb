#include "pulld/rpc/channel.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <array>
#include <climits>
#include <string_view>
#include <utility>

#include "buffers.hpp"
#include "completions.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::rpc {
namespace {

std::string target_of(const std::string& socket) {
  std::string target = "unix:";
  for (const unsigned char c : socket) {
    if (absl::ascii_isalnum(c) || c == '/' || c == '.') {
      target += static_cast<char>(c);
    } else {
      target += fmt::format("%{:02X}", c);
    }
  }
  return target;
}

grpc::ChannelArguments channel_arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetMaxReceiveMessageSize(limits::message_bytes);
  // An error's text travels as metadata.
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, limits::metadata_bytes);
  // A new channel must not inherit the back-off of an old one.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, the time that the handshake may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3'000);
  arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
  // These cost time on every call and are of no use on a unix socket.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  return arguments;
}

// A call can hear of a broken connection just before its channel does.
bool is_transport_text(std::string_view text) {
  constexpr std::array<std::string_view, 7> beginnings{"failed to connect to all addresses",
                                                       "Socket closed",
                                                       "Transport closed",
                                                       "Connection reset by peer",
                                                       "Broken pipe",
                                                       "recvmsg:",
                                                       "sendmsg:"};
  return std::any_of(beginnings.begin(), beginnings.end(),
                     [text](std::string_view beginning) { return text.starts_with(beginning); });
}

// What unary and streaming calls have in common.
class Call {
 public:
  Call(Completions& completions, std::shared_ptr<grpc::Channel> channel, const CallOptions& options)
      : completions_{completions}, channel_{std::move(channel)} {
    if (options.deadline != no_deadline) context_.set_deadline(options.deadline);
    for (const auto& [key, value] : options.headers) context_.AddMetadata(key, value);
  }

  void abort() { context_.TryCancel(); }

 protected:
  [[nodiscard]] Status status() const {
    if (status_.ok()) return {};
    const auto code = static_cast<Code>(status_.error_code());
    Status status{.code = code > Code::ok && code <= Code::unauthenticated ? code : Code::unknown,
                  .message = status_.error_message(),
                  .details = status_.error_details()};
    // Servers say UNAVAILABLE too.
    status.disconnected =
        code == Code::unavailable &&
        (channel_->GetState(false) != GRPC_CHANNEL_READY || is_transport_text(status.message));
    return status;
  }

  Completions& completions_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  grpc::ByteBuffer received_;
  grpc::Status status_;
};

class UnaryCall final : public Call, public std::enable_shared_from_this<UnaryCall> {
 public:
  using Call::Call;

  void start(const std::string& method, const std::string& request, Respond done) {
    reader_ = grpc::GenericStub{channel_}.PrepareUnaryCall(&context_, method, to_buffer(request),
                                                           completions_.queue());
    reader_->StartCall();
    auto finished = [self = shared_from_this(), done = std::move(done)](bool) {
      done({self->status(), take_bytes(self->received_)});
    };
    reader_->Finish(&received_, &status_,
                    completions_.tag(std::move(finished), [this] { abort(); }));
  }

 private:
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader_;
};

class StreamCall final : public Call,
                         public OutgoingStream,
                         public std::enable_shared_from_this<StreamCall> {
 public:
  StreamCall(Completions& completions, std::shared_ptr<grpc::Channel> channel,
             const CallOptions& options)
      : Call{completions, std::move(channel), options},
        method_{options.method},
        stream_{grpc::GenericStub{channel_}.PrepareCall(&context_, method_, completions_.queue())} {
  }

  void start(std::function<void(bool)> done) override { stream_->StartCall(tag(std::move(done))); }

  void write(const std::string& message, std::function<void(bool)> done) override {
    stream_->Write(to_buffer(message), tag(std::move(done)));
  }

  void end_writes() override {
    stream_->WritesDone(tag([](bool) {}));
  }

  void read(std::function<void(std::optional<std::string>)> done) override {
    stream_->Read(&received_, tag([this, done = std::move(done)](bool ok) {
      done(take_message(ok, received_));
    }));
  }

  void finish(std::function<void(Status)> done) override {
    stream_->Finish(&status_, tag([this, done = std::move(done)](bool) { done(status()); }));
  }

  void cancel() override { abort(); }

 private:
  void* tag(std::function<void(bool)> done) {
    return completions_.tag(
        [self = shared_from_this(), done = std::move(done)](bool ok) { done(ok); },
        [this] { abort(); });
  }

  std::string method_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace

Channel::Channel(Poller& poller) : completions_{poller.completions()} {}

Channel::~Channel() = default;

void Channel::connect(const std::string& socket) {
  channel_ = grpc::CreateCustomChannel(target_of(socket), grpc::InsecureChannelCredentials(),
                                       channel_arguments());
}

void Channel::when_lost(std::function<void()> lost) {
  channel_->NotifyOnStateChange(GRPC_CHANNEL_READY, gpr_inf_future(GPR_CLOCK_MONOTONIC),
                                completions_.queue(),
                                completions_.tag([lost = std::move(lost)](bool) { lost(); }));
}

Cancel Channel::call(const CallOptions& options, const std::string& request, Respond done) {
  const auto call = std::make_shared<UnaryCall>(completions_, channel_, options);
  call->start(options.method, request, std::move(done));
  return [weak = std::weak_ptr{call}] {
    if (const auto running = weak.lock()) running->abort();
  };
}

std::shared_ptr<OutgoingStream> Channel::open(const CallOptions& options) {
  return std::make_shared<StreamCall>(completions_, channel_, options);
}

}  // namespace pulld::rpc

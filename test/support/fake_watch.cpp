#include "support/fake_watch.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/impl/codegen/rpc_method.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "support/wire.hpp"

namespace pulld::test {

using wire::field;
using wire::integer_field;

struct FakeWatch::Stream {
  void send(const std::string& bytes) {
    const grpc::Slice slice{bytes};
    const std::lock_guard lock{writing};
    call->Write(grpc::ByteBuffer{&slice, 1});
  }

  void answer(const std::string& query) {
    std::string found = integer_field(1, wire::get_integer(query, 1));
    for (const Login& login : logins) {
      if (login.from_pod_secret && wire::get(query, 3).empty()) continue;
      found += field(2, field(1, login.username) + field(2, login.password) +
                            integer_field(3, login.from_pod_secret ? 1 : 0));
    }
    if (const std::lock_guard lock{keeping}; !login_problem.empty())
      found += field(3, login_problem);
    send(field(4, found));
    ++queries;
  }

  void read() {
    grpc::Slice slice;
    for (grpc::ByteBuffer buffer; call->Read(&buffer) && buffer.DumpToSingleSlice(&slice).ok();) {
      const std::string message{slice.begin(), slice.end()};
      for (const std::string& query : wire::all(message, 1)) answer(query);
      for (const std::string& report : wire::all(message, 2)) {
        const std::lock_guard lock{keeping};
        reports.push_back({wire::get(report, 3), static_cast<Reason>(wire::get_integer(report, 4)),
                           wire::get(report, 5)});
      }
    }
    is_over = true;
  }

  std::vector<Login> logins;
  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> call;
  std::mutex writing;
  std::mutex keeping;
  std::vector<Report> reports;
  std::string login_problem;
  std::atomic<std::size_t> queries = 0;
  std::atomic<bool> is_over = false;
  std::jthread reader;
};

FakeWatch::FakeWatch(const Path& socket, std::vector<Login> logins)
    : stream_{std::make_unique<Stream>()} {
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  stream_->logins = std::move(logins);
  stream_->channel =
      grpc::CreateChannel("unix:" + socket.string(), grpc::InsecureChannelCredentials());
  stream_->context.set_wait_for_ready(true);
  stream_->call.reset(
      Factory::Create(stream_->channel.get(),
                      {"/pulld.admin.v1.Admin/Watch", grpc::internal::RpcMethod::BIDI_STREAMING},
                      &stream_->context));
  stream_->reader = std::jthread{[stream = stream_.get()] { stream->read(); }};
}

FakeWatch::~FakeWatch() {
  stream_->context.TryCancel();
}

void FakeWatch::tell(const Pod& pod) {
  std::string bytes = field(1, pod.pod_namespace + "-" + pod.name) + field(2, pod.pod_namespace) +
                      field(3, pod.name) + integer_field(4, pod.priority);
  for (const std::string& image : pod.images) {
    bytes += field(5, field(1, image) + integer_field(2, pod.always ? 1 : 0));
  }
  send(field(1, bytes));
}

void FakeWatch::tell_gone(const std::string& name, const std::string& pod_namespace) {
  send(field(2, pod_namespace + "-" + name));
}

void FakeWatch::tell_listed() {
  send(field(3, integer_field(1, 1)));
}

void FakeWatch::set_login_problem(const std::string& problem) {
  const std::lock_guard lock{stream_->keeping};
  stream_->login_problem = problem;
}

void FakeWatch::send(const std::string& from_watch) {
  stream_->send(from_watch);
}

std::vector<FakeWatch::Report> FakeWatch::reports() const {
  const std::lock_guard lock{stream_->keeping};
  return stream_->reports;
}

std::size_t FakeWatch::queries() const {
  return stream_->queries;
}

bool FakeWatch::is_over() const {
  return stream_->is_over;
}

}  // namespace pulld::test

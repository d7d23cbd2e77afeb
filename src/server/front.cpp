#include "pulld/server/front.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "backlog.hpp"
#include "kubelet_connections.hpp"
#include "open_connections.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/methods.hpp"
#include "relay.hpp"
#include "trace_headers.hpp"
#include "watch_stream.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;
using Call = std::shared_ptr<rpc::IncomingCall>;

// Strict, so that no spelling of a path can lead the runtime to another service or to PullImage.
bool is_image_service_method(std::string_view path) {
  if (!path.starts_with(methods::service)) return false;
  path.remove_prefix(methods::service.size());
  return !path.empty() && std::all_of(path.begin(), path.end(), [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_';
  });
}

rpc::Respond responder(const Call& call) {
  return [call](const rpc::Reply& reply) { call->respond(reply); };
}

}  // namespace

class Front::Impl {
 public:
  Impl(boost::asio::io_context& io, rpc::Poller& poller, runtime::Runtime& runtime,
       engine::Engine& engine, telemetry::Telemetry& telemetry, Methods extra)
      : engine_{engine},
        extra_{std::move(extra)},
        pulls_{io},
        kubelets_{io, [&engine](bool any) { engine.set_kubelet_connected(any); }},
        watch_{engine.watch()},
        relay_context_{io, runtime.upstream(), runtime.private_images(), telemetry, engine},
        server_{poller, [this](const Call& call) { route(call); }} {}

  bool adopt(Descriptor connection) {
    const bool at_limit = connections_.at_limit();
    if (!at_limit || connections_.close_oldest_unused()) {
      connections_.add(connection.get());
      server_.adopt(connection.release());
    }
    return !at_limit;
  }

  void shut_down(Duration grace, std::function<void()> done) {
    watch_.end("shutting down");
    server_.shut_down(grace, std::move(done));
  }

 private:
  void route(const Call& call) {
    connections_.mark_used(call->connection());
    const std::string& method = call->method();
    if (method == methods::pull_image) {
      serve_pull(call);
    } else if (is_image_service_method(method)) {
      note_kubelet(call->connection());
      relay(relay_context_, call);
    } else if (method == WatchStream::method) {
      watch_.serve(call);
    } else if (const auto found = extra_.find(method); found != extra_.end()) {
      serve(call, found->second);
    } else {
      call->respond(engine::refusals::not_served());
    }
  }

  void note_kubelet(int connection) {
    if (!kubelets_.wants(connection)) return;
    if (Descriptor copy = connections_.copy_of(connection))
      kubelets_.add(connection, std::move(copy));
  }

  // Pulls enter and leave the engine through a backlog, so a flood of them delays no other call.
  void serve_pull(const Call& call) {
    call->read([this, call](std::optional<std::string> request) {
      if (!request) return call->respond(engine::refusals::no_request());
      auto caller = std::make_shared<scheduler::CallerId>();
      pulls_.add([this, call, caller, request = std::move(*request)]() mutable {
        *caller =
            engine_.submit({.request = std::move(request), .trace = trace_headers(call->headers())},
                           responder(call));
      });
      call->on_cancel(
          [this, caller] { pulls_.add([this, caller] { engine_.withdraw(*caller); }); });
    });
  }

  static void serve(const Call& call, const UnaryHandler& handler) {
    call->read([call, &handler](std::optional<std::string> request) {
      if (!request) return call->respond(engine::refusals::no_request());
      call->on_cancel(handler(std::move(*request), responder(call)));
    });
  }

  engine::Engine& engine_;
  const Methods extra_;
  Backlog pulls_;
  OpenConnections connections_;
  KubeletConnections kubelets_;
  WatchStream watch_;
  RelayContext relay_context_;
  rpc::Server server_;
};

Front::Front(boost::asio::io_context& io, rpc::Poller& poller, runtime::Runtime& runtime,
             engine::Engine& engine, telemetry::Telemetry& telemetry, Methods extra)
    : impl_{std::make_unique<Impl>(io, poller, runtime, engine, telemetry, std::move(extra))} {}

Front::~Front() = default;

bool Front::adopt(Descriptor connection) {
  return impl_->adopt(std::move(connection));
}

void Front::shut_down(Duration grace, std::function<void()> done) {
  impl_->shut_down(grace, std::move(done));
}

}  // namespace pulld::server

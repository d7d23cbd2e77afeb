#include "pulld/server/front.hpp"

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <cctype>
#include <optional>
#include <string_view>
#include <utility>

#include "pulld/engine/refusals.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/methods.hpp"
#include "relay.hpp"
#include "trace_headers.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;
using Call = std::shared_ptr<rpc::IncomingCall>;

// Strict, so that no spelling of a path can lead the runtime to another service or to PullImage.
bool is_image_service_method(std::string_view path) {
  if (!path.starts_with(methods::service)) return false;
  path.remove_prefix(methods::service.size());
  return !path.empty() && std::all_of(path.begin(), path.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_';
  });
}

}  // namespace

class Front::Impl {
 public:
  Impl(boost::asio::io_context& io, rpc::Loop& loop, runtime::Runtime& runtime,
       engine::Engine& engine, telemetry::Telemetry& telemetry, Methods extra)
      : io_{io},
        loop_{loop},
        engine_{engine},
        extra_{std::move(extra)},
        relay_context_{loop, runtime.upstream(), telemetry, engine.settings()},
        server_{loop, [this](const Call& call) { route(call); }} {}

  void adopt(int descriptor) { server_.adopt(descriptor); }

  void reconfigure(const config::Settings& settings) {
    loop_.post([this, settings] { relay_context_.settings = settings; });
  }

 private:
  // On the gRPC loop's thread.
  void route(const Call& call) {
    const std::string& method = call->method();
    if (method == methods::pull_image) {
      hand_over(call, pull_handler(trace_headers(call->headers())));
    } else if (is_image_service_method(method)) {
      relay(relay_context_, call);
    } else if (const auto found = extra_.find(method); found != extra_.end()) {
      hand_over(call, found->second);
    } else {
      call->respond(engine::refusals::not_served());
    }
  }

  UnaryHandler pull_handler(rpc::Headers trace) {
    return [this, trace = std::move(trace)](std::string request, rpc::Respond respond) -> OnHangUp {
      const auto caller =
          engine_.submit({.request = std::move(request), .trace = trace}, std::move(respond));
      return [this, caller] { engine_.withdraw(caller); };
    };
  }

  // Reads the request, and leaves the rest of the call to the Asio thread.
  void hand_over(const Call& call, UnaryHandler handler) {
    call->read([this, call, handler = std::move(handler)](std::optional<std::string> request) {
      if (!request) return call->respond(engine::refusals::no_request());
      // Set and used on the Asio thread, which runs what we post in order.
      auto hang_up = std::make_shared<OnHangUp>();
      on_asio(
          [handler, hang_up, request = std::move(*request), respond = responder(call)]() mutable {
            *hang_up = handler(std::move(request), std::move(respond));
          });
      call->on_cancel([this, hang_up] {
        on_asio([hang_up] {
          if (*hang_up) (*hang_up)();
        });
      });
    });
  }

  rpc::Respond responder(const Call& call) {
    return [this, call](rpc::Reply reply) {
      loop_.post([call, reply = std::move(reply)] { call->respond(reply); });
    };
  }

  void on_asio(std::function<void()> task) { boost::asio::post(io_, std::move(task)); }

  boost::asio::io_context& io_;
  rpc::Loop& loop_;
  engine::Engine& engine_;
  const Methods extra_;
  RelayContext relay_context_;
  rpc::Server server_;  // Last, so that calls start after and end before all that they use.
};

Front::Front(boost::asio::io_context& io, rpc::Loop& loop, runtime::Runtime& runtime,
             engine::Engine& engine, telemetry::Telemetry& telemetry, Methods extra)
    : impl_{std::make_unique<Impl>(io, loop, runtime, engine, telemetry, std::move(extra))} {}

Front::~Front() = default;

void Front::adopt(int descriptor) {
  impl_->adopt(descriptor);
}

void Front::reconfigure(const config::Settings& settings) {
  impl_->reconfigure(settings);
}

}  // namespace pulld::server

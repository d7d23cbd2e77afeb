#include "pulld/server/front.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "backlog.hpp"
#include "forwarder.hpp"
#include "kubelet_connections.hpp"
#include "movable_call.hpp"
#include "open_connections.hpp"
#include "pulld/engine/refusals.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/telemetry/telemetry.hpp"
#include "relay.hpp"
#include "trace_headers.hpp"
#include "watch_stream.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;
using Call = std::shared_ptr<rpc::IncomingCall>;

constexpr Duration barrier_check_period = std::chrono::milliseconds{10};

// Strict, so that no spelling of a path can lead the runtime to another service or to PullImage.
bool is_image_service_method(std::string_view path) {
  if (!path.starts_with(methods::service)) return false;
  path.remove_prefix(methods::service.size());
  return !path.empty() && std::all_of(path.begin(), path.end(), [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_';
  });
}

// It has one request, and to make it twice does no harm.
bool is_repeatable(std::string_view method) {
  return method == methods::pull_image || method == methods::image_status ||
         method == methods::image_fs_info || method == methods::list_images ||
         method == methods::stream_images || method == methods::remove_image ||
         method == barrier_method;
}

rpc::Respond responder(const Call& call) {
  return [call](const rpc::Reply& reply) { call->respond(reply); };
}

}  // namespace

class Front::Impl {
 public:
  Impl(boost::asio::io_context& io, rpc::Poller& poller, runtime::Runtime& runtime,
       engine::Engine& engine, telemetry::Telemetry& telemetry, Methods extra)
      : io_{io},
        poller_{poller},
        engine_{engine},
        telemetry_{telemetry},
        extra_{std::move(extra)},
        pulls_{io},
        barrier_timer_{io},
        kubelets_{io, [&engine](bool any) { engine.set_kubelet_connected(any); }},
        watch_{engine.watch()},
        relay_context_{io, runtime.upstream(), runtime.private_images(), telemetry, engine},
        server_{poller, [this](const Call& call) { route(call); }} {}

  bool adopt(Descriptor connection) {
    const bool at_limit = connections_.at_limit();
    if (!at_limit || connections_.close_oldest_unused()) {
      connections_.add(connection.get());
      telemetry_.connection_opened(connection.get());
      server_.adopt(connection.release());
    }
    return !at_limit;
  }

  void serve_stream(std::string method, rpc::Server::Handler handler) {
    streams_.insert_or_assign(std::move(method), std::move(handler));
  }

  void forward_to(const std::string& socket, std::function<void()> arrived) {
    forwarder_.emplace(io_, poller_, socket);
    server_.send_goaway();
    for (const auto& call : open_.all()) {
      if (call->can_move()) forwarder_->forward(call->move(), true);
    }
    forwarder_->send_barrier(std::move(arrived));
    // Like the hang-ups, this reaches the engine only after it has let go.
    pulls_.add([this] { watch_.end("a new process takes over"); });
  }

  [[nodiscard]] std::size_t open_calls() const { return open_.size(); }
  std::size_t open_connections() { return connections_.count(); }
  KubeletConnections& kubelets() { return kubelets_; }

  void shut_down(Duration grace, std::function<void()> done) {
    watch_.end("shutting down");
    if (forwarder_) forwarder_->shut_down();
    // The grace is for peers. It begins when the pulls that wait their turn have had their answer.
    pulls_.add([this, grace, done = std::move(done)] { server_.shut_down(grace, done); });
  }

 private:
  void route(const Call& call) {
    connections_.mark_used(call->connection());
    const std::string& method = call->method();
    if (const auto stream = streams_.find(method); stream != streams_.end()) {
      return stream->second(call);
    }
    if (method != WatchStream::method) {
      return route_request(open_.add(call, is_repeatable(method) || extra_.contains(method)));
    }
    if (!forwarder_) return watch_.serve(call);
    call->finish({rpc::Code::unavailable, "pulld: a new process takes over"});
  }

  void route_request(const std::shared_ptr<MovableCall>& call) {
    const std::string& method = call->method();
    if (forwarder_) {
      forwarder_->forward(call, call->can_move());
    } else if (method == methods::pull_image) {
      serve_pull(call);
    } else if (method == barrier_method) {
      barriers_.push_back(call);
      answer_barriers();
    } else if (is_image_service_method(method)) {
      note_kubelet(call->connection());
      telemetry_.image_call_arrived(call->connection(), telemetry::method_of(method));
      relay(relay_context_, call);
    } else if (const auto found = extra_.find(method); found != extra_.end()) {
      serve(call, found->second);
    } else {
      call->respond(engine::refusals::not_served());
    }
  }

  void note_kubelet(int connection) {
    if (!kubelets_.wants(connection) || connections_.is_other_client(connection)) return;
    Descriptor copy = connections_.copy_of(connection);
    if (copy && !kubelets_.add(connection, std::move(copy))) {
      connections_.mark_other_client(connection);
    }
  }

  // Pulls enter and leave the engine through a backlog, so a flood of them delays no other call.
  void serve_pull(const std::shared_ptr<MovableCall>& call) {
    call->read([this, call](const std::optional<std::string>& request) {
      if (!request) return call->respond(engine::refusals::no_request());
      auto caller = std::make_shared<scheduler::CallerId>();
      pulls_.add([this, call, caller, request = call->request()] {
        if (forwarder_) return;
        *caller = engine_.submit({.request = *request, .trace = trace_headers(call->headers())},
                                 responder(call));
        if (auto copy = engine_.request_of(*caller)) call->share_request(std::move(copy));
      });
      call->on_cancel(
          [this, caller] { pulls_.add([this, caller] { engine_.withdraw(*caller); }); });
    });
  }

  // A call can overtake an earlier one whose request is still on its way.
  void answer_barriers() {
    std::set<int> reading;
    for (const auto& call : open_.all()) {
      const bool may_pull =
          call->method() == methods::pull_image || extra_.contains(call->method());
      if (may_pull && !call->request()) reading.insert(call->connection());
    }
    for (auto& call : std::exchange(barriers_, {})) {
      if (call->can_move() && reading.contains(call->connection())) {
        barriers_.push_back(std::move(call));
      } else {
        pulls_.add([call] { call->respond({}); });
      }
    }
    if (!barriers_.empty())
      barrier_timer_.after(barrier_check_period, [this] { answer_barriers(); });
  }

  void serve(const Call& call, const UnaryHandler& handler) {
    call->read([this, call, &handler](std::optional<std::string> request) {
      if (!request) return call->respond(engine::refusals::no_request());
      const OnHangUp hung_up = handler(std::move(*request), responder(call));
      if (hung_up) call->on_cancel([this, hung_up] { pulls_.add(hung_up); });
    });
  }

  boost::asio::io_context& io_;
  rpc::Poller& poller_;
  engine::Engine& engine_;
  telemetry::Telemetry& telemetry_;
  const Methods extra_;
  std::map<std::string, rpc::Server::Handler> streams_;
  OpenCalls open_;
  std::optional<Forwarder> forwarder_;
  Backlog pulls_;
  std::vector<std::shared_ptr<MovableCall>> barriers_;
  runtime::Timer barrier_timer_;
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

void Front::serve_stream(std::string method, rpc::Server::Handler handler) {
  impl_->serve_stream(std::move(method), std::move(handler));
}

void Front::forward_to(const std::string& socket, std::function<void()> arrived) {
  impl_->forward_to(socket, std::move(arrived));
}

std::size_t Front::open_calls() const {
  return impl_->open_calls();
}

std::size_t Front::open_connections() {
  return impl_->open_connections();
}

std::vector<pid_t> Front::kubelets() const {
  return impl_->kubelets().processes();
}

void Front::expect_kubelets(std::vector<pid_t> processes) {
  impl_->kubelets().expect(std::move(processes));
}

void Front::shut_down(Duration grace, std::function<void()> done) {
  impl_->shut_down(grace, std::move(done));
}

}  // namespace pulld::server

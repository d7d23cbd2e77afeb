#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pulld/base/files.hpp"
#include "pulld/base/units.hpp"
#include "pulld/engine/engine.hpp"
#include "pulld/rpc/reply.hpp"
#include "pulld/rpc/server.hpp"
#include "pulld/runtime/runtime.hpp"

namespace pulld::server {

// Runs if the client hangs up before it has its reply. May be empty.
using OnHangUp = std::function<void()>;

// Serves one unary call. It responds once, at once or later; after a hang-up that is harmless.
using UnaryHandler = std::function<OnHangUp(std::string request, rpc::Respond respond)>;

// By gRPC path, such as "/pulld.admin.v1.Admin/Status".
using Methods = std::map<std::string, UnaryHandler>;

// What pulld's socket serves: PullImage goes to the engine, the rest of the ImageService passes
// through to the runtime, and of all other methods only `extra` exist. The io_context must not
// run once it is destroyed.
class Front {
 public:
  Front(boost::asio::io_context& io, rpc::Poller& poller, runtime::Runtime& runtime,
        engine::Engine& engine, telemetry::Telemetry& telemetry, Methods extra);
  Front(const Front&) = delete;
  Front& operator=(const Front&) = delete;
  // If a connection was ever adopted, shut_down() must have finished.
  ~Front();

  // Takes over an accepted connection, and closes it when the client has gone. At the limit on
  // connections, the oldest one that has never made a call is closed, or else this one. The result
  // is false in both cases.
  bool adopt(Descriptor connection);
  // Serves a method whose calls are streams.
  void serve_stream(std::string method, rpc::Server::Handler handler);

  // For a hand-over. Takes the open calls away from the engine and the other handlers, which hear
  // of a hang-up, and passes them and all later ones on to whoever accepts on `socket`. Clients are
  // told to connect again. `arrived` runs once that process has queued the pulls that are open now.
  void forward_to(const std::string& socket, std::function<void()> arrived);
  // Those that have no answer yet. Streams do not count.
  [[nodiscard]] std::size_t open_calls() const;
  [[nodiscard]] std::size_t open_connections();
  // The processes that count as the kubelet, for the next pulld's expect_kubelets().
  [[nodiscard]] std::vector<pid_t> kubelets() const;
  void expect_kubelets(std::vector<pid_t> processes);

  // Takes no more calls, gives the open ones `grace` to end, and calls back when all are over.
  void shut_down(Duration grace, std::function<void()> done);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pulld::server

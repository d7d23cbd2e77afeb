#pragma once

#include <memory>
#include <string>

#include "failure.hpp"
#include "pulld/base/units.hpp"
#include "pulld/rpc/reply.hpp"

namespace pulld::ctl {

// Calls the admin service, all on the calling thread.
class Client {
 public:
  explicit Client(std::string socket);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  // Hangs up on the calls still running.
  ~Client();

  // Throws a Failure unless pulld answers well within a few seconds.
  template <class Response, class Request>
  Response call(const std::string& method, const Request& request) {
    Response response;
    if (!response.ParseFromString(call_bytes(method, request.SerializeAsString()))) {
      throw Failure{Exit::failed, "pulld's answer does not parse"};
    }
    return response;
  }

  // Calls another service on the socket by its full path, and returns the status.
  rpc::Status try_call(const std::string& path);

  // `done` runs inside a later call() or wait().
  void start(const std::string& method, const std::string& request, rpc::Respond done,
             rpc::Deadline deadline = rpc::no_deadline);
  // Returns when a started call has ended, or at the limit.
  void wait(Duration limit);

 private:
  void start_at(const std::string& path, const std::string& request, rpc::Respond done,
                rpc::Deadline deadline);
  rpc::Reply call_at(const std::string& path, const std::string& request);
  std::string call_bytes(const std::string& method, const std::string& request);

  struct Connection;
  std::string socket_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace pulld::ctl

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "api.hpp"
#include "exec_plugin.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::watch {

// Sends requests with the kubeconfig's credentials, which it reads again for each new connection.
// Each request has a connection to itself, so none waits for another.
class ApiClient final : public Api {
 public:
  ApiClient(boost::asio::io_context& io, std::string kubeconfig);

  void send(ApiRequest request, Done done) override;

  // Why the kubeconfig or a file that it names cannot be used, or "". It runs and sends nothing.
  std::string check_files() const;
  // Gives the NAME of a client certificate for system:node:NAME, or "".
  void certified_node(std::function<void(const Result<std::string>&)> done);

 private:
  struct Access;
  struct Session;
  struct Call;

  void read_access(const std::function<void(const Result<Access>&)>& done);
  void connect(const std::shared_ptr<Call>& call);
  void exchange(const std::shared_ptr<Call>& call, const std::shared_ptr<Session>& session);
  void conclude(const std::shared_ptr<Call>& call, const std::shared_ptr<Session>& session,
                const std::string& problem);
  std::shared_ptr<Session> take_idle();
  void keep(const std::shared_ptr<Session>& session);

  boost::asio::io_context& io_;
  std::string kubeconfig_;
  ExecPlugin exec_;
  std::vector<std::shared_ptr<Session>> idle_;
  runtime::Timer idle_timer_;
};

}  // namespace pulld::watch

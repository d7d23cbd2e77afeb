#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "../api/api.hpp"
#include "../result.hpp"
#include "keyring.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::watch {

// Reads pull secrets by name. Callers that come together, or soon after, share one request.
class PullSecrets {
 public:
  using Done = std::function<void(const Result<Keyring>&)>;

  PullSecrets(boost::asio::io_context& io, Api& api) : io_{io}, api_{api} {}

  // A secret that does not exist has no logins.
  void get(const std::string& secret_namespace, const std::string& name, Done done);

 private:
  struct Secret {
    explicit Secret(boost::asio::io_context& io) : timer{io} {}

    std::string label;          // "namespace/name"
    std::vector<Done> waiting;  // Empty once `logins` is known.
    Keyring logins;
    std::size_t refusals = 0;
    runtime::Timer timer;  // For the next try, and later for its end.
  };

  void enqueue(const std::string& path);
  void send_queued();
  void handle_reply(const std::string& path, const ApiReply& reply);

  boost::asio::io_context& io_;
  Api& api_;
  std::map<std::string, Secret> secrets_;  // By the path of the request.
  std::deque<std::string> queue_;
  std::size_t in_flight_ = 0;
  std::size_t cached_bytes_ = 0;
};

}  // namespace pulld::watch

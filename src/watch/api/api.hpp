#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pulld/base/units.hpp"

namespace pulld::watch {

struct ApiRequest {
  std::string method = "GET";
  std::string path;
  std::string content_type;
  std::string body;
  Duration time_limit = std::chrono::seconds{15};
  // If set, these get a successful answer as it comes, and the reply has no body. `received`
  // returns false to hang up.
  std::function<void()> accepted;
  std::function<bool(std::string_view)> received;
};

struct ApiReply {
  int status = 0;  // 0 if no complete answer came.
  std::string body;
  Duration retry_after{};
  std::string problem;  // Empty only for a complete answer with a status of 2xx.
};

// The API server, as the rest of the program sees it.
class Api {
 public:
  using Done = std::function<void(const ApiReply&)>;

  virtual ~Api() = default;

  // Calls back once, and never before it has returned.
  virtual void send(ApiRequest request, Done done) = 0;
};

}  // namespace pulld::watch

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pulld/base/units.hpp"

// HTTP/1.1 messages as bytes, with no I/O.
namespace pulld::watch {

struct HttpRequest {
  std::string method;
  std::string target;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string body;
};

std::string serialise(const HttpRequest& request);

struct HttpHead {
  int status = 0;
  Duration retry_after{};
};

class ResponseParser {
 public:
  struct Handlers {
    std::function<void(const HttpHead&)> head;
    std::function<void(std::string_view)> body;
  };

  // The answer to CONNECT ends with its head.
  ResponseParser(Handlers handlers, bool answers_connect);
  ~ResponseParser();

  // Each returns a problem, or "".
  [[nodiscard]] std::string feed(std::string_view bytes);
  [[nodiscard]] std::string feed_end();

  bool done() const;
  // Whether the connection can carry another request.
  bool reusable() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pulld::watch

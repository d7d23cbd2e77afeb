#include "connection.hpp"

#include <fmt/core.h>

#include <boost/asio/error.hpp>
#include <utility>

#include "../document.hpp"
#include "pulld/base/text.hpp"

namespace pulld::watch {
namespace {

using boost::system::error_code;

constexpr Duration opening_time = std::chrono::seconds{30};

}  // namespace

void Connection::open(const Route& route, Done done) {
  begin(opening_time, std::move(done));
  const Next secure_server = [this, route] {
    secure(route.server.is_tls(), route.tls, [this] { finish(""); });
  };
  if (!route.proxy) {
    open_layer(make_tcp(io_, route.server), secure_server);
    return;
  }
  open_layer(make_tcp(io_, *route.proxy), [this, route, secure_server] {
    // The kubelet too checks a proxy against the cluster's authority.
    TlsSettings for_proxy = route.tls;
    for_proxy.server_name = route.proxy->host;
    secure(route.proxy->is_tls(), for_proxy,
           [this, route, secure_server] { tunnel(route, secure_server); });
  });
}

void Connection::exchange(const HttpRequest& request, Duration time_limit,
                          ResponseParser::Handlers handlers, Done done) {
  begin(time_limit, std::move(done));
  send(request, std::move(handlers), [this] {
    reusable_ = parser_->reusable();
    finish("");
  });
}

void Connection::abort(const std::string& problem) {
  if (abort_reason_.empty()) abort_reason_ = problem;
  layers_.front()->close();
}

void Connection::begin(Duration time_limit, Done done) {
  done_ = std::move(done);
  reusable_ = false;
  deadline_.after(time_limit, [this, time_limit] {
    abort("no complete answer came within " + format_elapsed(time_limit));
  });
}

void Connection::finish(const std::string& problem) {
  deadline_.cancel();
  parser_.reset();
  if (!problem.empty()) abort(problem);
  reusable_ = reusable_ && abort_reason_.empty();
  std::exchange(done_, nullptr)(abort_reason_);
}

void Connection::open_layer(std::unique_ptr<Transport> layer, Next next) {
  layers_.push_back(std::move(layer));
  layers_.back()->open(
      [self = shared_from_this(), next = std::move(next)](const std::string& problem) {
        problem.empty() ? next() : self->finish(problem);
      });
}

void Connection::secure(bool wanted, const TlsSettings& settings, Next next) {
  if (!wanted) {
    next();
  } else if (auto tls = make_tls(io_, *layers_.back(), settings)) {
    open_layer(std::move(*tls), std::move(next));
  } else {
    finish(tls.problem());
  }
}

void Connection::tunnel(const Route& route, Next next) {
  const std::string target = route.server.authority();
  HttpRequest request{.method = "CONNECT", .target = target, .headers = {{"Host", target}}};
  if (!route.proxy->login.empty()) {
    request.headers.emplace_back("Proxy-Authorization",
                                 "Basic " + encode_base64(route.proxy->login));
  }
  const auto check = [this](const HttpHead& head) {
    if (head.status != 200) abort(fmt::format("the proxy answered {}", head.status));
  };
  send(request, {.head = check, .body = [](std::string_view) {}}, std::move(next));
}

void Connection::send(const HttpRequest& request, ResponseParser::Handlers handlers, Next next) {
  parser_.emplace(std::move(handlers), request.method == "CONNECT");
  unsent_ = serialise(request);
  write(std::move(next));
}

void Connection::write(Next next) {
  layers_.back()->write_some(unsent_, [this, self = shared_from_this(), next = std::move(next)](
                                          error_code error, std::size_t bytes) {
    if (error) {
      finish("the connection broke: " + error.message());
      return;
    }
    unsent_.erase(0, bytes);
    unsent_.empty() ? read(next) : write(next);
  });
}

void Connection::read(Next next) {
  layers_.back()->read_some(received_, [this, self = shared_from_this(), next = std::move(next)](
                                           error_code error, std::size_t bytes) {
    std::string problem;
    if (!error) {
      problem = parser_->feed({received_.data(), bytes});
    } else if (error == boost::asio::error::eof) {
      problem = parser_->feed_end();
    } else {
      problem = "the connection broke: " + error.message();
    }
    if (!problem.empty() || !abort_reason_.empty()) {
      finish(problem);
    } else {
      parser_->done() ? next() : read(next);
    }
  });
}

}  // namespace pulld::watch

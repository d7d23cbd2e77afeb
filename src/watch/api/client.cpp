#include "client.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <utility>

#include "../document.hpp"
#include "connection.hpp"
#include "proxy.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/version.hpp"

namespace pulld::watch {
namespace {

// The API server closes a connection after 90 idle seconds.
constexpr Duration idle_time = std::chrono::seconds{60};
// An older connection takes no new request, so a rotated certificate or token is soon in use.
constexpr Duration session_time = std::chrono::minutes{5};
constexpr std::size_t server_message_bytes = 400;

bool is_success(int status) {
  return status / 100 == 2;
}

std::string describe_refusal(const ApiReply& reply, const std::string& token) {
  const std::string message = text_at(parse_json(reply.body).root, "message");
  return fmt::format("the API server answered {}{}{}", reply.status, message.empty() ? "" : ": ",
                     abridge(redact(message, {.registry_token = token}), server_message_bytes));
}

HttpRequest as_http(const ApiRequest& request, const Url& server, const std::string& token) {
  HttpRequest http{.method = request.method,
                   .target = server.path + request.path,
                   .headers = {{"Host", server.authority()},
                               {"User-Agent", fmt::format("pulld-watch/{}", version())},
                               {"Accept", "application/json"}},
                   .body = request.body};
  if (!token.empty()) http.headers.emplace_back("Authorization", "Bearer " + token);
  if (!request.body.empty()) http.headers.emplace_back("Content-Type", request.content_type);
  return http;
}

}  // namespace

struct ApiClient::Access {
  Kubeconfig config;  // With the exec plugin's identity filled in.
  WallTime expiry = WallTime::max();
};

struct ApiClient::Session {
  Access access;
  std::shared_ptr<Connection> connection;
  Instant opened = Instant::clock::now();
  bool used_before = false;
};

struct ApiClient::Call {
  ApiRequest request;
  Done done;
  ApiReply reply;
  bool refused_before = false;
};

ApiClient::ApiClient(boost::asio::io_context& io, std::string kubeconfig)
    : io_{io}, kubeconfig_{std::move(kubeconfig)}, exec_{io}, idle_timer_{io} {}

void ApiClient::send(ApiRequest request, Done done) {
  auto call = std::make_shared<Call>(Call{.request = std::move(request), .done = std::move(done)});
  boost::asio::post(io_, [this, call = std::move(call)] {
    const auto session = take_idle();
    session ? exchange(call, session) : connect(call);
  });
}

std::string ApiClient::check_files() const {
  const auto config = load_kubeconfig(kubeconfig_, read_config_file);
  return config ? "" : config.problem();
}

void ApiClient::certified_node(std::function<void(const Result<std::string>&)> done) {
  read_access([done = std::move(done)](const Result<Access>& access) {
    if (!access) {
      done(access.failure());
      return;
    }
    constexpr std::string_view prefix = "system:node:";
    const std::string name = common_name(access->config.identity.certificate);
    done(name.starts_with(prefix) ? name.substr(prefix.size()) : std::string{});
  });
}

void ApiClient::read_access(const std::function<void(const Result<Access>&)>& done) {
  const auto config = load_kubeconfig(kubeconfig_, read_config_file);
  if (!config) {
    done(config.failure());
  } else if (!config->exec) {
    done(Access{*config});
  } else {
    exec_.get(*config->exec, [config, done](const Result<ExecCredential>& credential) {
      if (!credential) {
        done(credential.failure());
        return;
      }
      Access access{*config, credential->expiry};
      access.config.identity = credential->identity;
      done(access);
    });
  }
}

void ApiClient::connect(const std::shared_ptr<Call>& call) {
  read_access([this, call](const Result<Access>& access) {
    const auto proxy = access ? choose_proxy(access->config.server, access->config.proxy_url,
                                             ProxyVariables::from_environment())
                              : access.failure();
    if (!proxy) {
      call->done({.problem = proxy.problem()});
      return;
    }
    const Kubeconfig& config = access->config;
    const Route route{
        .server = config.server,
        .proxy = *proxy,
        .tls = {.server_name =
                    config.tls_server_name.empty() ? config.server.host : config.tls_server_name,
                .authority = config.authority,
                .certificate = config.identity.certificate,
                .key = config.identity.key,
                .skip_verification = config.skip_verification}};
    const auto session =
        std::make_shared<Session>(Session{*access, std::make_shared<Connection>(io_)});
    session->connection->open(route, [this, call, session](const std::string& problem) {
      problem.empty() ? exchange(call, session) : call->done({.problem = problem});
    });
  });
}

void ApiClient::exchange(const std::shared_ptr<Call>& call,
                         const std::shared_ptr<Session>& session) {
  call->reply = {};
  const auto head = [call](const HttpHead& received) {
    call->reply.status = received.status;
    call->reply.retry_after = received.retry_after;
    if (is_success(received.status) && call->request.accepted) call->request.accepted();
  };
  const auto body = [call, &connection = *session->connection](std::string_view bytes) {
    if (is_success(call->reply.status) && call->request.received) {
      if (!call->request.received(bytes)) connection.abort("pulld-watch hung up");
    } else if (call->reply.body.size() + bytes.size() > limits::api_reply_bytes) {
      connection.abort(fmt::format("the answer is over {} bytes", limits::api_reply_bytes));
    } else {
      call->reply.body += bytes;
    }
  };
  const Kubeconfig& config = session->access.config;
  session->connection->exchange(
      as_http(call->request, config.server, config.identity.token), call->request.time_limit,
      {head, body},
      [this, call, session](const std::string& problem) { conclude(call, session, problem); });
}

void ApiClient::conclude(const std::shared_ptr<Call>& call, const std::shared_ptr<Session>& session,
                         const std::string& problem) {
  ApiReply& reply = call->reply;
  const ClientIdentity& identity = session->access.config.identity;
  if (reply.status == 401) {
    idle_.clear();
    exec_.refused(identity);
    if (!std::exchange(call->refused_before, true)) {
      connect(call);
      return;
    }
  } else if (reply.status == 0 && session->used_before) {
    // The server may have closed it while it was idle. Every request is safe to repeat.
    idle_.clear();
    connect(call);
    return;
  } else if (session->connection->reusable()) {
    keep(session);
  }
  if (!problem.empty()) {
    reply = {.problem = problem};
  } else if (!is_success(reply.status)) {
    reply.problem = describe_refusal(reply, identity.token);
  }
  call->done(reply);
}

std::shared_ptr<ApiClient::Session> ApiClient::take_idle() {
  std::erase_if(idle_, [](const std::shared_ptr<Session>& session) {
    return Instant::clock::now() - session->opened >= session_time ||
           WallTime::clock::now() >= session->access.expiry;
  });
  if (idle_.empty()) return nullptr;
  auto session = std::move(idle_.back());
  idle_.pop_back();
  return session;
}

void ApiClient::keep(const std::shared_ptr<Session>& session) {
  session->used_before = true;
  if (idle_.size() == limits::idle_api_connections) idle_.erase(idle_.begin());
  idle_.push_back(session);
  idle_timer_.after(idle_time, [this] { idle_.clear(); });
}

}  // namespace pulld::watch

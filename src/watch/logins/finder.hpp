#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "../pods/table.hpp"
#include "provider.hpp"
#include "secrets.hpp"

namespace pulld::watch {

// Where the node's own logins come from.
struct NodeLoginSources {
  std::vector<std::string> docker_configs;
  std::string provider_config;  // May be empty.
  std::string provider_bin_dir;
};

struct FoundLogins {
  Keyring logins;
  std::string problem;
};

// Finds the logins that the kubelet would try for an image, in its order.
class LoginFinder {
 public:
  using Done = std::function<void(const FoundLogins&)>;

  LoginFinder(boost::asio::io_context& io, Api& api, const PodTable& pods, NodeLoginSources sources,
              Duration time_limit = limits::login_query_time);

  // Calls back once: when every source has answered, or at the time limit with those that have.
  void find(const std::string& image, const std::string& pod_uid, Done done);

 private:
  class Query;

  void ask_pull_secrets(const std::shared_ptr<Query>& query, const std::string& pod_uid);
  void ask_providers(const std::shared_ptr<Query>& query);
  Provider& provider_for(const ProviderConfig& config);

  boost::asio::io_context& io_;
  const PodTable& pods_;
  NodeLoginSources sources_;
  Duration time_limit_;
  PullSecrets secrets_;
  std::list<Provider> providers_;
  std::size_t open_queries_ = 0;  // With those that ran out of time, while a source is still busy.
};

}  // namespace pulld::watch

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "provider_answer.hpp"

namespace pulld::watch {

// One of the kubelet's credential provider plugins. Callers that come together share a run if its
// answer is good for them all.
class Provider {
 public:
  using Done = std::function<void(const Result<Keyring>&)>;

  Provider(boost::asio::io_context& io, ProviderConfig config)
      : io_{io}, config_{std::move(config)} {}

  const ProviderConfig& config() const { return config_; }
  bool serves(const std::string& repository) const;
  bool is_idle() const { return runs_.empty(); }

  void get(const std::string& repository, Done done);

 private:
  struct Caller {
    std::string repository;
    Done done;
  };

  void run_unless_covered(const std::string& repository);
  void finish(const std::string& repository, const Result<std::string>& output);

  boost::asio::io_context& io_;
  ProviderConfig config_;
  AnswerCache cache_;
  // That of the last answer. The clouds' plugins answer for a registry, so that is the first guess.
  CacheScope likely_scope_ = CacheScope::registry;
  std::vector<Caller> callers_;
  std::map<std::string, std::unique_ptr<PluginRun>> runs_;  // By repository.
};

}  // namespace pulld::watch

#include "finder.hpp"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <utility>

#include "docker_config.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"

namespace pulld::watch {
namespace {

// The logins of one origin are ranked together, and the origins are tried in this order.
enum class Origin { pull_secret, docker_config, provider };

}  // namespace

// Collects the answers of a query's sources.
class LoginFinder::Query : public std::enable_shared_from_this<Query> {
 public:
  Query(LoginFinder& finder, std::string repository, Done done)
      : finder_{finder},
        repository_{std::move(repository)},
        done_{std::move(done)},
        deadline_{finder.io_} {
    ++finder_.open_queries_;
    deadline_.after(finder.time_limit_, [this] { answer(); });
  }

  const std::string& repository() const { return repository_; }

  // Returns what takes that source's answer.
  std::function<void(const Result<Keyring>&)> expect(Origin origin, std::string name) {
    sources_.push_back({origin, Failure{std::move(name) + " gave no answer within " +
                                        format_elapsed(finder_.time_limit_)}});
    ++unanswered_;
    return [self = shared_from_this(), index = sources_.size() - 1](const Result<Keyring>& logins) {
      self->sources_[index].logins = logins ? candidates(*logins, self->repository_) : logins;
      self->count_down();
    };
  }

  // Also call it once when every source is expected.
  void count_down() {
    if (--unanswered_ > 0) return;
    --finder_.open_queries_;
    answer();
  }

 private:
  struct Source {
    Origin origin;
    Result<Keyring> logins;
  };

  Keyring ranked(Origin origin) const {
    Keyring together;
    for (const Source& source : sources_) {
      if (source.origin != origin || !source.logins) continue;
      together.insert(together.end(), source.logins->begin(), source.logins->end());
    }
    return look_up(together, repository_);
  }

  void answer() {
    if (!done_) return;
    FoundLogins found;
    for (const Origin origin : {Origin::pull_secret, Origin::docker_config, Origin::provider}) {
      for (Login& login : ranked(origin)) {
        if (found.logins.size() < limits::logins_per_query)
          found.logins.push_back(std::move(login));
      }
    }
    std::set<std::string> problems;
    for (const Source& source : sources_) {
      if (!source.logins) problems.insert(source.logins.problem());
    }
    found.problem = printable(abridge(absl::StrJoin(problems, "; "), limits::shown_text_bytes));
    std::exchange(done_, nullptr)(found);
  }

  LoginFinder& finder_;
  std::string repository_;
  Done done_;
  runtime::Timer deadline_;
  std::vector<Source> sources_;
  std::size_t unanswered_ = 1;
};

LoginFinder::LoginFinder(boost::asio::io_context& io, Api& api, const PodTable& pods,
                         NodeLoginSources sources, Duration time_limit)
    : io_{io},
      pods_{pods},
      sources_{std::move(sources)},
      time_limit_{time_limit},
      secrets_{io, api} {}

void LoginFinder::find(const std::string& image, const std::string& pod_uid, Done done) {
  const auto repository = repository_of(image);
  if (!repository || open_queries_ >= limits::open_login_queries) {
    done({.problem = repository ? "too many queries are open" : "the image's name is not valid"});
    return;
  }
  const auto query = std::make_shared<Query>(*this, *repository, std::move(done));
  if (!pod_uid.empty()) ask_pull_secrets(query, pod_uid);
  query->expect(Origin::docker_config,
                "the Docker config")(read_node_logins(sources_.docker_configs));
  if (!sources_.provider_config.empty()) ask_providers(query);
  query->count_down();
}

void LoginFinder::ask_pull_secrets(const std::shared_ptr<Query>& query,
                                   const std::string& pod_uid) {
  const PodDigest* pod = pods_.live(pod_uid);
  if (pod == nullptr) {
    query->expect(Origin::pull_secret, "the pod")(Failure{"the pod is not known"});
    return;
  }
  for (const std::string& name : pod->pull_secrets) {
    secrets_.get(pod->id.pod_namespace, name,
                 query->expect(Origin::pull_secret, "the secret " + name));
  }
}

// The files are read for each query, so a kubelet that restarts with new ones is followed.
void LoginFinder::ask_providers(const std::shared_ptr<Query>& query) {
  const auto configs = load_provider_configs(sources_.provider_config, sources_.provider_bin_dir);
  if (!configs) {
    query->expect(Origin::provider, "the providers' config")(configs.failure());
    return;
  }
  providers_.remove_if([&configs](const Provider& provider) {
    return provider.is_idle() && std::ranges::count(*configs, provider.config()) == 0;
  });
  for (const ProviderConfig& config : *configs) {
    Provider& provider = provider_for(config);
    if (!provider.serves(query->repository())) continue;
    provider.get(query->repository(),
                 query->expect(Origin::provider, "the provider " + config.name));
  }
}

Provider& LoginFinder::provider_for(const ProviderConfig& config) {
  const auto known = std::ranges::find(providers_, config, &Provider::config);
  return known != providers_.end() ? *known : providers_.emplace_back(io_, config);
}

}  // namespace pulld::watch

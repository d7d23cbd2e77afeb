#include "source.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <system_error>
#include <utility>

#include "folders.hpp"
#include "logins.hpp"
#include "matcher.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;
using scheduler::Outcome;
using scheduler::PullId;

// CRI-O gives a new call the result of a like one that is still ending, and so its cancellation.
constexpr Duration cancel_patience = 1s;
constexpr Duration cancel_tail = 50ms;  // From the folder's removal to the call's end.

Instant now() {
  return Instant::clock::now();
}

Obstacle hidden_folders(const std::string& parent) {
  return {"pulld sees none of CRI-O's pulls in " + parent,
          "let both see the same " + parent +
              ": run `systemctl cat pulld crio`, take out any PrivateTmp=yes or other setting that "
              "hides it, and restart that unit"};
}

class CrioSource final : public ProgressSource {
 public:
  CrioSource(boost::asio::io_context& io, Client& client, const Backend& backend,
             std::function<void(std::optional<Obstacle>)> sight_changed)
      : client_{client},
        backend_{backend},
        sight_changed_{std::move(sight_changed)},
        folders_{io,
                 {.appeared = [this](const std::string& folder) { appeared(folder); },
                  .vanished = [this](const std::string& folder,
                                     Bytes bytes) { vanished(folder, bytes); },
                  .lost_track = [this] { matcher_.lost_track(); },
                  .changed = [this] { send_next(); }}},
        timer_{io} {}

  void runtime_changed() override {}

  rpc::Cancel prepare(PullId id, const Attempt& attempt, bool /*from_zero*/,
                      Prepared done) override {
    const SingleUseLogin login{backend_.crio->auth_dir, attempt.pod_namespace};
    Pull& pull = pulls_.try_emplace(id, Pull{.login = login}).first->second;
    pull.registries = attempt.registries;
    if (attempt.adopted) return adopt(id, attempt.adopted->facts(), std::move(done));
    pull.prepared = std::move(done);
    line_.push_back(id);
    timer_.after({}, [this] { send_next(); });
    return [this, id] { std::erase(line_, id); };
  }

  void inspect(const std::vector<PullId>& pulls, Inspected done) override {
    client_.defer([this, pulls, done = std::move(done)] {
      folders_.catch_up();
      std::vector<scheduler::Progress> reports;
      for (const PullId id : pulls) {
        if (auto progress = look_at(id)) reports.push_back(std::move(*progress));
      }
      done(reports);
      send_next();
    });
  }

  void attempt_stopped(PullId id) override {
    Pull* pull = find_sent(id);
    if (pull == nullptr) return;
    pull->may_resend_at = now() + cancel_patience;
    end_attempt(id, *pull);
  }

  void attempt_ended(PullId id, scheduler::AttemptResult result, Ended done) override {
    folders_.catch_up();
    if (Pull* pull = find_sent(id)) {
      if (result.outcome == Outcome::success) check_sight();
      if (pull->last_bytes > 0) {
        result.progress = {
            .pull = id,
            .staged = scheduler::Staged{.bytes = pull->last_bytes, .inherited = pull->inherited}};
      }
      end_attempt(id, *pull);
      result.is_last_try = result.outcome == Outcome::throttled || pull->login.is_used();
    }
    client_.defer([result, done = std::move(done)] { done(result); });
  }

  void release(PullId id, bool /*keep_bytes*/) override {
    pulls_.erase(id);
    std::erase(line_, id);
    // Nothing is watched on an idle node.
    if (pulls_.empty()) folders_.stop();
  }

  void describe(PullId id, OpenAttempt::Facts& facts) override {
    folders_.catch_up();
    facts.staging_folder = matcher_.folder_of(id).value_or("");
    if (const Pull* pull = find_sent(id)) facts.single_use_login = pull->login.is_used();
  }

 private:
  struct Pull {
    SingleUseLogin login;
    int registries = 1;
    Prepared prepared;
    std::optional<Instant> sent_at;  // Set while an attempt runs.
    std::string folder;              // The last that it was seen to have.
    Bytes last_bytes = 0;
    Bytes inherited = 0;
    Instant fails_until{};
    Instant may_resend_at{};
  };

  Pull* find_sent(PullId id) {
    const auto found = pulls_.find(id);
    return found != pulls_.end() && found->second.sent_at ? &found->second : nullptr;
  }

  rpc::Cancel adopt(PullId id, const OpenAttempt::Facts& facts, Prepared done) {
    Pull& pull = pulls_.at(id);
    pull.sent_at = now();
    if (facts.single_use_login) pull.login.used_earlier();
    watch();
    if (is_watching_ && !facts.staging_folder.empty() && folders_.follow(facts.staging_folder)) {
      pull.folder = facts.staging_folder;
      pull.inherited = folders_.measure(pull.folder).value_or(scheduler::Staged{}).bytes;
    }
    matcher_.adopted(id, now(), pull.folder);
    client_.defer([done = std::move(done)] { done({}, {}); });
    return [] {};
  }

  void end_attempt(PullId id, Pull& pull) {
    pull.login.attempt_began();
    pull.sent_at.reset();
    matcher_.ended(id);
    timer_.after({}, [this] { send_next(); });
  }

  void appeared(const std::string& folder) {
    matcher_.appeared(folder, now());
    for (auto& [id, pull] : pulls_) {
      if (matcher_.has_had_folder(id)) pull.login.attempt_began();
      if (matcher_.folder_of(id) != folder) continue;
      pull.folder = folder;
      set_sight(std::nullopt);
    }
  }

  // After the image has failed, CRI-O tries the name as an OCI artifact, which has no folder. If
  // the image got no answer, that second try will most likely wait for as long again.
  void vanished(const std::string& folder, Bytes bytes) {
    for (auto& [id, pull] : pulls_) {
      if (pull.folder != folder) continue;
      pull.may_resend_at = now() + cancel_tail;
      pull.last_bytes = bytes;
      if (pull.sent_at && bytes == 0) pull.fails_until = now() + (now() - *pull.sent_at) * 3 / 2;
    }
    matcher_.vanished(folder, now());
  }

  std::optional<scheduler::Progress> look_at(PullId id) {
    Pull* pull = find_sent(id);
    if (pull == nullptr || matcher_.expects_folder(id, now())) return std::nullopt;
    std::optional<scheduler::Staged> staged;
    if (const auto folder = matcher_.folder_of(id)) {
      staged = folders_.measure(*folder);
    } else if (now() < pull->fails_until) {
      staged.emplace();
    }
    if (staged) staged->single_use_login = pull->login.is_used();
    if (staged) staged->inherited = pull->inherited;
    check_sight();
    return scheduler::Progress{.pull = id, .visible = staged.has_value(), .staged = staged};
  }

  // Call when some attempt has had time to make its folder.
  void check_sight() {
    const auto has_folder = [this](const auto& entry) {
      return matcher_.has_had_folder(entry.first);
    };
    if (is_watching_ && backend_.crio && std::ranges::none_of(pulls_, has_folder)) {
      set_sight(hidden_folders(backend_.crio->temporary_dir));
    }
  }

  void set_sight(std::optional<Obstacle> obstacle) {
    if (obstacle == backend_.no_progress) return;
    client_.defer([this, obstacle = std::move(obstacle)] { sight_changed_(obstacle); });
  }

  void watch() {
    is_watching_ = false;
    if (!backend_.crio || backend_.crio->temporary_dir.empty()) return;
    try {
      folders_.watch(backend_.crio->temporary_dir);
      is_watching_ = true;
    } catch (const std::system_error& error) {
      const bool is_limit = error.code().value() == EMFILE || error.code().value() == ENOSPC;
      set_sight(
          Obstacle{std::string{"pulld cannot watch CRI-O's temporary folder: "} + error.what(),
                   is_limit ? "raise the sysctls fs.inotify.max_user_instances and "
                              "fs.inotify.max_user_watches"
                            : hidden_folders(backend_.crio->temporary_dir).fix});
    }
  }

  void send_next() {
    while (!line_.empty()) {
      watch();
      folders_.catch_up();
      const auto next = std::ranges::min_element(line_, {}, [this, from = now()](PullId id) {
        return std::max(pulls_.at(id).may_resend_at, from);
      });
      Pull& pull = pulls_.at(*next);
      const Instant at =
          std::max(pull.may_resend_at,
                   backend_.state.traits.shows_progress ? matcher_.busy_until() : Instant{});
      if (at > now()) return timer_.at(at, [this] { send_next(); });
      const PullId id = *next;
      line_.erase(next);
      send(id, pull);
    }
  }

  void send(PullId id, Pull& pull) {
    const Prepared prepared = std::exchange(pull.prepared, nullptr);
    if (pull.login.is_missing()) {
      return prepared({.code = rpc::Code::unknown,
                       .message = "pulld: the pull was stopped, and its login works only once; the "
                                  "kubelet's next try brings another"},
                      {});
    }
    pull.login.before_attempt();
    pull.sent_at = now();
    pull.folder.clear();
    pull.last_bytes = pull.inherited = 0;
    pull.fails_until = {};
    matcher_.sent(id, now(), pull.registries);
    prepared({}, {});
  }

  Client& client_;
  const Backend& backend_;
  std::function<void(std::optional<Obstacle>)> sight_changed_;
  StagingFolders folders_;
  FolderMatcher matcher_;
  Timer timer_;
  bool is_watching_ = false;
  std::map<PullId, Pull> pulls_;
  std::deque<PullId> line_;  // The attempts that wait to be sent.
};

}  // namespace

std::unique_ptr<ProgressSource> make_crio_source(
    boost::asio::io_context& io, Client& client, const Backend& backend,
    std::function<void(std::optional<Obstacle>)> sight_changed) {
  return std::make_unique<CrioSource>(io, client, backend, std::move(sight_changed));
}

}  // namespace pulld::runtime

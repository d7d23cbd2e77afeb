#include "source.hpp"

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>

#include "api.hpp"
#include "empty_ingests.hpp"
#include "inspector.hpp"
#include "leases.hpp"
#include "pulld/runtime/classify.hpp"
#include "pulld/telemetry/log.hpp"
#include "when_all.hpp"

namespace pulld::runtime {
namespace {

using scheduler::Outcome;
using scheduler::PullId;

// These are enough to learn whether the whole runtime hangs, or only its leases.
constexpr int lease_tries = 4;

class ContainerdSource final : public ProgressSource {
 public:
  ContainerdSource(boost::asio::io_context& io, Client& client, const Backend& backend,
                   telemetry::Telemetry& telemetry)
      : io_{io},
        client_{client},
        backend_{backend},
        leases_{io, containerd_, backend, telemetry},
        inspector_{io, containerd_, leases_} {}

  void runtime_changed() override {
    inspector_.runtime_changed(backend_);
    if (backend_.answers() && backend_.has_leases) leases_.adopt();
  }

  rpc::Cancel prepare(PullId pull, const Attempt& attempt, bool from_zero, Prepared done) override {
    const auto [entry, is_first] = pulls_.try_emplace(pull);
    Pull& state = entry->second;
    state.must_empty = state.must_empty || from_zero;
    const auto preparation = std::make_shared<Preparation>(
        Preparation{.pull = pull, .image = attempt.image, .done = std::move(done)});
    state.outcome.reset();
    state.preparation = preparation;

    const auto step_done = when_all(is_first ? 2 : 1, [this, preparation] { leased(preparation); });
    if (attempt.adopted) leases_.claim(pull, attempt.adopted->facts().lease);
    if (is_first) inspector_.watch(pull, step_done);
    create_lease(preparation, 1, step_done);
    return [preparation] { preparation->done = nullptr; };
  }

  void inspect(const std::vector<PullId>& pulls, Inspected done) override {
    std::vector<PullId> sent = pulls;
    std::erase_if(sent, [this](PullId pull) { return is_being_prepared(pull); });
    inspector_.inspect(sent, std::move(done));
  }

  void attempt_stopped(PullId /*pull*/) override {}

  void attempt_ended(PullId pull, scheduler::AttemptResult result, Ended done) override {
    const Outcome outcome = result.outcome;
    const auto found = pulls_.find(pull);
    if (found != pulls_.end()) found->second.outcome = outcome;
    if (outcome == Outcome::runtime_away || !backend_.state.traits.shows_progress ||
        !inspector_.can_inspect(pull)) {
      return client_.defer([result, done = std::move(done)] { done(result); });
    }
    inspector_.inspect_last(
        pull, outcome == Outcome::success ? AttemptState::succeeded : AttemptState::failed,
        [result, done = std::move(done)](std::optional<scheduler::Progress> progress) mutable {
          result.progress = std::move(progress);
          done(result);
        });
  }

  void release(PullId pull, bool keep_bytes) override {
    const auto released = pulls_.extract(pull);
    if (!released) return;
    const std::optional<Outcome> outcome = released.mapped().outcome;
    inspector_.forget(pull);
    leases_.release(pull, keep_bytes ? Disposal::keep : disposal_after(outcome));
    if (outcome == Outcome::disk_full) leases_.clean_up_disk();
  }

  void set_disk_reserve(const scheduler::DiskReserve& reserve) override {
    leases_.idle().set_reserve(reserve);
  }
  void hold_layers(const std::string& image) override { leases_.idle().hold(image); }
  void let_go_of_layers(const std::string& image) override { leases_.idle().let_go(image); }
  bool has_layers(const std::string& image) override { return leases_.idle().keeps(image); }

  void describe(PullId pull, OpenAttempt::Facts& facts) override {
    if (const Leases::Lease* lease = leases_.find(pull)) facts.lease = lease->id;
  }
  [[nodiscard]] std::vector<PullLease> leases() const override { return leases_.in_use(); }
  void inherit(const std::vector<PullLease>& leases) override { leases_.inherit(leases); }

 private:
  struct Preparation {
    PullId pull;
    std::string image;
    Prepared done;  // Empty once it has run or is cancelled.
    rpc::Status status;
    std::string lease;
  };
  using PreparationPtr = std::shared_ptr<Preparation>;

  struct Pull {
    PreparationPtr preparation;      // Of its last attempt.
    std::optional<Outcome> outcome;  // Of the same, unless it runs or was stopped.
    bool must_empty = false;         // This outlasts an attempt that is stopped before it is sent.
  };

  [[nodiscard]] bool is_being_prepared(PullId pull) const {
    const auto found = pulls_.find(pull);
    return found != pulls_.end() && found->second.preparation->done;
  }

  static void finish(Preparation& preparation, const rpc::Status& status, rpc::Headers headers) {
    std::exchange(preparation.done, nullptr)(status, std::move(headers));
  }

  static Disposal disposal_after(std::optional<Outcome> outcome) {
    if (outcome == Outcome::success) return Disposal::delete_with_related;
    // The kubelet tries each of a pod's credentials in turn, and the next may resume the bytes.
    const bool refused = outcome == Outcome::unauthorized || outcome == Outcome::forbidden ||
                         outcome == Outcome::not_found;
    return refused ? Disposal::delete_alone : Disposal::delete_with_related_if_used;
  }

  void create_lease(const PreparationPtr& preparation, int tries,
                    const std::function<void()>& done) {
    auto created = [this, preparation, tries, done](const rpc::Status& status,
                                                    const std::string& lease) {
      if (preparation->done && status.code == rpc::Code::deadline_exceeded &&
          (tries < lease_tries || backend_.state.hung)) {
        return create_lease(preparation, tries + 1, done);
      }
      preparation->status = status;
      preparation->lease = lease;
      done();
    };
    leases_.ensure(preparation->pull, preparation->image, std::move(created));
  }

  void leased(const PreparationPtr& preparation) {
    if (!preparation->done) return;
    const rpc::Status& status = preparation->status;
    if (is_away(status)) return finish(*preparation, status, {});
    if (!status.ok()) {
      telemetry::log::warning(
          "cannot create a lease, so this attempt shows no progress",
          {{"pull", static_cast<std::uint64_t>(preparation->pull)}, {"error", status.message}});
      return finish(*preparation, {}, {});
    }
    if (pulls_.at(preparation->pull).must_empty) return empty_partial_layers(preparation);
    finish(*preparation, {}, lease_header(preparation->lease));
  }

  void empty_partial_layers(const PreparationPtr& preparation) {
    IngestsToEmpty which{.lease = preparation->lease,
                         .earlier_leases = leases_.idle_of_same_image(preparation->lease),
                         .layers = inspector_.layer_digests(preparation->pull)};
    auto emptied = [this, preparation](const Refs& refs) {
      for (const std::string& ref : refs)
        inspector_.note_emptied(preparation->pull, digest_of(ref));
      if (!preparation->done) return;
      pulls_.at(preparation->pull).must_empty = false;
      finish(*preparation, {}, lease_header(preparation->lease));
    };
    empty_ingests(io_, containerd_, std::move(which), std::move(emptied));
  }

  boost::asio::io_context& io_;
  Client& client_;
  const Backend& backend_;
  Containerd containerd_{client_};
  Leases leases_;
  Inspector inspector_;
  std::unordered_map<PullId, Pull> pulls_;
};

}  // namespace

std::unique_ptr<ProgressSource> make_containerd_source(boost::asio::io_context& io, Client& client,
                                                       const Backend& backend,
                                                       telemetry::Telemetry& telemetry) {
  return std::make_unique<ContainerdSource>(io, client, backend, telemetry);
}

}  // namespace pulld::runtime

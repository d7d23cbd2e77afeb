#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"
#include "pulld/config/settings.hpp"
#include "pulld/engine/unfinished.hpp"
#include "pulld/rpc/reply.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/scheduler/ids.hpp"
#include "pulld/scheduler/status.hpp"
#include "pulld/telemetry/warmth.hpp"

namespace pulld::engine {

struct Submission {
  std::string request;  // A serialised PullImageRequest, which reaches the runtime as it is.
  rpc::Headers trace;
  std::optional<scheduler::Priority> priority;  // In place of what the rules say.
  bool keeps_trying = false;                    // It is answered only by a success or a refusal.
  bool prefetch = false;                        // See scheduler::Request.
  bool holds_layers = false;                    // Of a private image, for as long as a lease lasts.
  // A request with a login gets at least Secrecy::until_answered.
  privacy::Secrecy secrecy = privacy::Secrecy::none;
  bool from_cri = true;  // False for the pulls that pulld makes itself, and for `pullctl pull`.
};

// pulld's end of the stream in proto/watch.proto.
class WatchSession {
 public:
  using Send = std::function<void(std::string to_watch)>;

  virtual ~WatchSession() = default;

  virtual void open(Send send) = 0;
  virtual void receive(const std::string& from_watch) = 0;
  virtual void close() = 0;
};

// Feeds the scheduler and carries out its effects. It belongs to the Asio thread, and the
// io_context must not run once it is destroyed. Making it starts the runtime and the pre-pulls.
class Engine {
 public:
  Engine(boost::asio::io_context& io, runtime::Runtime& runtime, telemetry::Telemetry& telemetry,
         config::Settings settings);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Checks the image policy, then queues the pull. Unless the caller withdraws, `respond` runs
  // exactly once, for a refusal even before this returns. It may call the engine.
  scheduler::CallerId submit(Submission submission, rpc::Respond respond);
  // The caller hung up, and gets no answer. An id that is over is ignored.
  void withdraw(scheduler::CallerId caller);
  // Tells the callers that the operator cancelled their pulls. With `whole_pods`, the kubelet's
  // calls for their pods' other containers get the same answer.
  void cancel(const std::vector<scheduler::CallerId>& callers, bool whole_pods);
  // For one that waits for credentials, and so has no caller. False if there is none.
  bool cancel_pre_pull(const std::string& image);

  WatchSession& watch();
  // Images are fetched ahead only while it is: a kubelet that bypasses pulld could see them.
  void set_kubelet_connected(bool connected);
  // Call after a RemoveImage has succeeded.
  void note_removed(const std::string& image_id);
  // Calls back with the node's images, or with none after a failure. warmth() is then up to date.
  void check_images(std::function<void(const std::optional<std::vector<privacy::Image>>&)> done);

  // Starts no new pull for this long; zero resumes.
  void pause_admissions(Duration duration);
  // The new rules apply to the callers that wait too. Pre-pulls that had ended start over.
  void reconfigure(config::Settings settings);
  // Answers every caller, now and from now on. Partial downloads stay for the next start.
  void shut_down();
  // The same for a hand-over, but the attempts that callers wait for run on.
  [[nodiscard]] Unfinished let_go();
  // The next pulld calls this first. Those attempts become its own as their callers come again.
  void take_over(Unfinished unfinished);
  // Stops the attempts whose callers have not come.
  void end_take_over();

  // Runs after each change of backend().
  void on_backend_change(std::function<void()> changed);

  [[nodiscard]] std::vector<scheduler::PullStatus> status() const;
  [[nodiscard]] scheduler::Summary summary() const;
  // Null unless the caller waits.
  [[nodiscard]] std::shared_ptr<const std::string> request_of(scheduler::CallerId caller);
  [[nodiscard]] telemetry::Warmth warmth() const;
  // Those whose image someone who bypasses pulld could see, now or when their turn comes.
  [[nodiscard]] int private_pulls() const;
  [[nodiscard]] const runtime::Backend& backend() const;
  // The pinned names that callers have asked for by digest.
  [[nodiscard]] const std::set<std::string>& asked_by_digest() const;
  [[nodiscard]] const config::Settings& settings() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pulld::engine

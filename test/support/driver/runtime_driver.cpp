#include "support/driver/runtime_driver.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <map>
#include <stdexcept>
#include <utility>

#include "pulld/config/settings.hpp"
#include "pulld/rpc/poller.hpp"
#include "pulld/runtime/runtime.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::test {
namespace {

using namespace std::chrono_literals;

scheduler::PullId id_of(int pull) {
  return static_cast<scheduler::PullId>(pull);
}

}  // namespace

struct RuntimeDriver::State {
  explicit State(const Path& socket)
      : runtime{io, poller, telemetry, config::Settings{.runtime_socket = socket}} {}

  boost::asio::io_context io;
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> work{io.get_executor()};
  rpc::Poller poller{io};
  telemetry::Telemetry telemetry;
  runtime::Runtime runtime;
  std::map<int, EndedAttempt> ended;
};

RuntimeDriver::RuntimeDriver(const Path& socket) : state_{std::make_unique<State>(socket)} {
  state_->runtime.start([] {});
  await("the runtime", [this] { return state_->runtime.backend().answers(); });
}

RuntimeDriver::~RuntimeDriver() = default;

void RuntimeDriver::start(int pull, const PullRequest& request, Start start) {
  const runtime::Attempt attempt{.image = request.image,
                                 .request = std::make_shared<const std::string>(encode(request))};
  auto ended = [this, pull](const rpc::Reply& reply, const scheduler::AttemptResult& result) {
    state_->ended[pull] = {result, reply.status.message};
  };
  state_->runtime.start_attempt(id_of(pull), attempt, start == Start::from_zero, ended);
}

void RuntimeDriver::stop(int pull) {
  state_->runtime.stop_attempt(id_of(pull));
}

void RuntimeDriver::release(int pull, bool keep_bytes) {
  state_->runtime.release(id_of(pull), keep_bytes);
}

EndedAttempt RuntimeDriver::await_end(int pull) {
  await("the end of an attempt", [&] { return state_->ended.contains(pull); });
  return std::move(state_->ended.extract(pull).mapped());
}

std::optional<scheduler::Progress> RuntimeDriver::inspect(int pull) {
  const auto answer = std::make_shared<std::optional<std::vector<scheduler::Progress>>>();
  state_->runtime.inspect(
      {id_of(pull)}, false,
      [answer](const auto& pulls, const auto&... /*node*/) { *answer = pulls; });
  await("an inspection", [&] { return answer->has_value(); });
  if (answer->value().empty()) return std::nullopt;
  return answer->value().front();
}

scheduler::Progress RuntimeDriver::inspect_until(
    int pull, const std::function<bool(const scheduler::Progress&)>& wanted) {
  std::optional<scheduler::Progress> progress;
  wait_for("the pull's progress", [&] {
    progress = inspect(pull);
    return progress && progress->visible && wanted(*progress);
  });
  return progress.value();
}

void RuntimeDriver::await(std::string_view what, const std::function<bool()>& condition) {
  const Instant limit = now() + patience;
  while (!condition()) {
    if (now() > limit) throw std::runtime_error("gave up waiting for " + std::string{what});
    state_->io.run_for(5ms);
  }
}

double RuntimeDriver::metric(const std::string& name) {
  const std::string text = state_->telemetry.render_metrics({});
  const std::string start = "\n" + name + " ";
  const auto at = text.find(start);
  if (at == std::string::npos) throw std::runtime_error("there is no metric " + name);
  return std::stod(text.substr(at + start.size()));
}

Bytes fetched_bytes(const scheduler::Progress& progress) {
  Bytes sum = 0;
  for (const scheduler::LayerProgress& layer : progress.layers)
    sum += layer.offset - layer.inherited;
  return sum;
}

}  // namespace pulld::test

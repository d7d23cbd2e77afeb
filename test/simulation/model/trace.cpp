#include "simulation/model/trace.hpp"

#include <fmt/core.h>

#include <utility>

#include "pulld/base/overloaded.hpp"
#include "pulld/scheduler/names.hpp"
#include "simulation/model/words.hpp"

namespace pulld::simulation {
namespace {

using namespace scheduler;

// In a flood, the status after every step would take minutes to read.
constexpr std::size_t most_callers_for_status = 100;

double megabytes(Bytes bytes) {
  return static_cast<double>(bytes) / 1e6;
}

std::string describe_progress(const Progress& progress) {
  if (!progress.visible) return "cannot be inspected";
  std::string text = progress.sized ? "shows MB" : "shows no size, MB";
  for (const LayerProgress& layer : progress.layers) {
    text += fmt::format(" {:.1f}/{:.1f}", megabytes(layer.offset), megabytes(layer.size));
    if (!layer.partial) continue;
    text += fmt::format(" ({}idle {:.2f} s)", layer.ingesting ? "" : "another's, ",
                        to_seconds(layer.idle));
  }
  return text + fmt::format(", {} unpacked", progress.unpacked_layers);
}

}  // namespace

void Trace::say(PullId pull, const std::string& text) const {
  hooks_.narrate(agenda_.now(), fmt::format("#{} {}", static_cast<std::uint64_t>(pull), text));
}

void Trace::input(const RuntimeState& runtime) const {
  if (!hooks_.narrate) return;
  const char* state = runtime.hung ? "hangs" : "is up";
  hooks_.narrate(agenda_.now(),
                 fmt::format("the runtime {}", runtime.reachable ? state : "is away"));
}

void Trace::input(PullId pull, const AttemptResult& result) const {
  if (!hooks_.narrate) return;
  say(pull, fmt::format("the runtime says {}{}", word(result.outcome),
                        result.resolved ? ", after it resolved the name" : ""));
}

void Trace::input(const std::vector<Progress>& inspection) const {
  if (!hooks_.narrate || !hooks_.narrate_inspections) return;
  for (const Progress& progress : inspection) say(progress.pull, describe_progress(progress));
}

void Trace::effect(const Effect& effect) const {
  if (!hooks_.narrate) return;
  const auto pod_of = [this](CallerId caller) {
    return calls_.at(static_cast<std::size_t>(caller)).pod;
  };
  std::visit(
      Overloaded{[&](const StartAttempt& start) {
                   say(start.pull, fmt::format("START for pod{}{}", pod_of(start.caller),
                                               start.from_zero ? ", from zero" : ""));
                 },
                 [&](const StopAttempt& stop) { say(stop.pull, "STOP"); },
                 [&](const Answer& answer) {
                   say(answer.pull,
                       fmt::format("ANSWER pod{}: {}", pod_of(answer.caller), word(answer.result)));
                 },
                 [&](const Release& release) {
                   say(release.pull, release.keep_bytes ? "RELEASE, keeping its bytes" : "RELEASE");
                 },
                 [&](const Event& event) {
                   if (std::holds_alternative<event::Downloaded>(event.what)) return;
                   say(event.pull, describe(event));
                 },
                 [](const auto&) {}},
      effect);
}

void Trace::status(const Scheduler& scheduler, Instant now) {
  if (!hooks_.narrate) return;
  const Summary summary = scheduler.summary(now);
  if (summary.callers > most_callers_for_status) return;
  for (const PullStatus& pull : scheduler.status(now)) {
    std::string state{name(pull.state)};
    if (pull.reason != WaitReason::none) state += fmt::format(" ({})", name(pull.reason));
    if (std::exchange(told_[pull.pull], state) == state) continue;
    say(pull.pull, fmt::format("  {} is {}, {:.1f} MB done, link {:.1f} MB/s", pull.image, state,
                               megabytes(pull.done), summary.link_bytes_per_second / 1e6));
  }
}

}  // namespace pulld::simulation

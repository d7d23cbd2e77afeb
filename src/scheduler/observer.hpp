#pragma once

#include <optional>
#include <span>
#include <vector>

#include "byte_counter.hpp"
#include "context.hpp"
#include "node_model.hpp"
#include "pull.hpp"

namespace pulld::scheduler {

struct Report {
  Pull* pull;
  const Progress* progress;
};

// What one inspection told about one pull.
struct Observation {
  Pull* pull = nullptr;
  bool visible = true;
  News news;
  Bytes downloaded = 0;        // A shared layer counts for one pull.
  bool first_step = false;     // Of its attempt.
  bool resume_failed = false;  // Its registry has just been found unable to resume.
};

// The first stage. It turns progress reports into the pulls' measurements, the registries' paths
// and the model of the node.
class Observer {
 public:
  Observer(const Context& context, int cores);

  [[nodiscard]] const NodeModel& node() const { return node_; }

  std::vector<Observation> observe(InspectionTime time, std::span<const Report> reports,
                                   std::span<Pull* const> running);
  // Takes the last look at an attempt that has ended.
  Observation observe_end(Pull& pull, const AttemptResult& result);
  // Tells a pull that is not inspected of the layers that others have fetched for it.
  void note_shared_layers(Pull& paused) const;
  // Works out who waits for whom. A stop passes locks and permits on, so it is due after one too.
  void find_blockers(std::span<Pull* const> running) const;

  // Takes in a measurement of the disk that is no newer than the pulls' last inspection.
  void observe_disk(const DiskSpace& disk, std::span<Pull* const> running);
  void set_io_pressure(double pressure);
  void runtime_changed() { node_.permits.reset(context_); }

 private:
  Observation look_at(Pull& pull, InspectionTime time, const Progress& progress,
                      Download::Claims& claims);
  void learn_setup(Pull& pull) const;
  void learn_rates(const Pull& pull, const News& news);
  void learn_from_step(const Pull& pull, const Step& step, std::span<Pull* const> running);
  void learn_from_total(const Pull& pull);
  bool learn_resuming(Pull& pull, const FirstByte& first) const;
  void measure_staged_traffic(std::span<Pull* const> running);
  void measure_link(std::span<const Report> reports, std::span<Pull* const> running);

  const Context& context_;
  NodeModel node_;
  ByteCounter counter_;
  std::optional<Instant> last_round_ = Instant{};
};

}  // namespace pulld::scheduler

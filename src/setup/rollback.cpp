#include "rollback.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "health.hpp"
#include "pulld_service.hpp"

namespace pulld::setup {

Rollback::Rollback(Editor& editor, const Environment& environment, SetupReport& report)
    : editor_{editor}, environment_{environment}, report_{report} {
  for (const std::string& unit : {editor.runtime_unit, editor.kubelet_unit}) {
    if (unit.empty() || std::ranges::count(units_, unit, &Unit::name) > 0) continue;
    std::string invocation = editor.services.invocation(unit);
    if (invocation.empty()) continue;
    units_.push_back({unit, std::move(invocation), editor.services.is_outdated(unit)});
  }
}

bool Rollback::has_restarted(const std::string& unit) const {
  const auto found = std::ranges::find(units_, unit, &Unit::name);
  return found != units_.end() && editor_.services.invocation(unit) != found->invocation;
}

void Rollback::restore_files() {
  const auto settings = try_pulld_config(editor_.node);
  const auto for_pulld = std::ranges::count(report_.changes, Reader::pulld, &Change::reader);
  editor_.journal.take_back();
  if (std::ssize(report_.changes) > for_pulld) editor_.services.systemctl({"daemon-reload"});
  editor_.journal.forget_run();
  report_ = {.flavour = report_.flavour};
  try {
    if (for_pulld > 0) reconfigure_pulld(editor_, settings);
  } catch (const std::runtime_error& error) {
    // The kubelet and the runtime still have to be put right.
    editor_.note(fmt::format("pulld did not take its old settings: {}", error.what()));
  }
}

bool Rollback::restore(const Unit& unit) {
  const Services& services = editor_.services;
  if (!has_restarted(unit.name)) {
    if (!unit.outdated) services.mark_current(unit.name);
    return false;
  }
  // A unit that kept failing may have reached its start limit.
  services.systemctl({"reset-failed", unit.name});
  services.systemctl({"restart", unit.name});
  report_.restarted.push_back(unit.name);
  return true;
}

void Rollback::run(const std::string& cause) {
  std::string trouble;
  const auto attempt = [&trouble](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      trouble += fmt::format("{}{}", trouble.empty() ? "" : ", and ", error.what());
    }
  };
  attempt([this] { restore_files(); });
  if (!trouble.empty()) {
    throw std::runtime_error(
        fmt::format("{}; rolling back failed too: {}. Correct that, then run pullctl setup --undo",
                    cause, trouble));
  }
  const Health health{editor_.services, environment_,
                      try_pulld_config(editor_.node).value_or(config::Settings{}).listen_socket};
  for (const Unit& unit : units_) {
    attempt([&] {
      if (!restore(unit)) return;
      unit.name == editor_.kubelet_unit ? health.await_kubelet(unit.name, false)
                                        : health.await_runtime(unit.name);
    });
  }
  if (!trouble.empty()) {
    throw std::runtime_error(
        fmt::format("{}; every file is as before, but still {}", cause, trouble));
  }
  throw std::runtime_error(cause + (report_.restarted.empty()
                                        ? "; nothing was changed"
                                        : "; setup rolled back, and the node runs as before"));
}

}  // namespace pulld::setup

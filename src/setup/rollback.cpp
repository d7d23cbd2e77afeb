#include "rollback.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "health.hpp"
#include "pulld_service.hpp"

namespace pulld::setup {

Rollback::Rollback(Editor& editor, bool may_restart, const Environment& environment,
                   SetupReport& report)
    : editor_{editor}, may_restart_{may_restart}, environment_{environment}, report_{report} {
  for (const std::string& unit : {editor.runtime_unit, editor.kubelet_unit}) {
    if (unit.empty() || std::ranges::count(units_, unit, &Unit::name) > 0) continue;
    const Services& services = editor.services;
    if (std::string invocation = services.steady_invocation(unit); !invocation.empty()) {
      units_.push_back({unit, std::move(invocation), services.is_outdated(unit)});
    } else if (services.is_unproven(unit) && services.is_failing(unit)) {
      // It ran until an earlier run changed its files.
      units_.push_back({unit, "an earlier one", true});
    }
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
  if (!may_restart_) return false;
  // A unit that kept failing may have reached its start limit.
  services.systemctl({"reset-failed", unit.name});
  services.systemctl({"restart", unit.name});
  if (std::ranges::count(report_.restarted, unit.name) == 0) report_.restarted.push_back(unit.name);
  return true;
}

std::string Rollback::restore_units() {
  const Health health{editor_.services, environment_, pulld_socket(editor_.node)};
  std::string trouble;
  for (const Unit& unit : units_) {
    try {
      if (!restore(unit)) continue;
      unit.name == editor_.kubelet_unit ? health.await_steady(unit.name)
                                        : health.await_runtime(unit.name);
    } catch (const std::runtime_error& error) {
      if (trouble.empty()) trouble = error.what();
    }
  }
  return trouble;
}

void Rollback::run(const std::string& cause) {
  const auto unless_it_fails = [&cause](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      throw std::runtime_error(fmt::format(
          "{}; rolling back failed too: {}. Correct that, then run pullctl setup --undo", cause,
          error.what()));
    }
  };
  unless_it_fails([this] { restore_files(); });
  std::string trouble = restore_units();
  // The files of an earlier run that restarted nothing have never worked, so they are no way back.
  const bool undoes = !trouble.empty() && std::ranges::any_of(units_, &Unit::outdated);
  if (undoes) {
    unless_it_fails([this] {
      editor_.journal = Journal{editor_.node};
      restore_stock_files(editor_, environment_);
    });
    for (Unit& unit : units_) unit.outdated = true;
    trouble = restore_units();
  }
  if (!trouble.empty()) {
    throw std::runtime_error(fmt::format(
        "{}; every file is as before{}, but {}", cause, undoes ? " the first setup" : "",
        trouble == cause ? "that did not help" : "still " + trouble));
  }
  if (undoes)
    throw std::runtime_error(cause +
                             "; setup undid its earlier runs too, and the node runs without pulld");
  throw std::runtime_error(cause + (report_.restarted.empty()
                                        ? "; nothing was changed"
                                        : "; setup rolled back, and the node runs as before"));
}

}  // namespace pulld::setup

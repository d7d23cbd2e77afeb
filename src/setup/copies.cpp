#include "copies.hpp"

#include <algorithm>

#include "pulld/config/render.hpp"
#include "unit_file.hpp"

namespace pulld::setup {
namespace {

// Where setup's own flags stand in the command does not matter here.
std::vector<std::string> sorted_command(const Tree& node, const std::string& unit) {
  std::vector<std::string> command = read_service(node, unit).value_or(Service{}).command;
  std::ranges::sort(command);
  return command;
}

}  // namespace

std::optional<std::string> outdated_copy(const Tree& node, const Journal& journal,
                                         const Layout& layout, const Environment& environment) {
  Plan plan{.node = journal.stock()};
  const Layout stock = find_layout(plan.node, layout.flavour);
  const config::Settings settings = plan_pulld_config(plan, stock, journal.choices);
  plan_kubelet(plan, stock, settings.listen_socket, environment);

  if (sorted_command(plan.node, layout.unit) != sorted_command(node, layout.unit)) {
    return "the command of " + layout.unit + " has changed";
  }
  const std::vector<Change> changes = journal.changes_to(plan.files);
  if (std::ranges::count(changes, Reader::kubelet, &Change::reader) > 0) {
    return "the kubelet's configuration has changed";
  }
  // A key of pulld's own that setup's drop-in hides has a finding of its own.
  if (keys_hidden_by_setup(node).empty() &&
      config::render(settings) != config::render(read_pulld_config(node))) {
    return "the kubelet's pull limits or endpoints have changed";
  }
  return std::nullopt;
}

}  // namespace pulld::setup

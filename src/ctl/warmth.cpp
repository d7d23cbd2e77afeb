#include "warmth.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace pulld::ctl {
namespace {

constexpr const char* present = "present";

int count_present(const api::WarmResponse& warmth) {
  return static_cast<int>(std::ranges::count(warmth.pre_pulls(), present, &api::PrePull::state));
}

Tone tone_of(const std::string& state) {
  if (state == present) return Tone::good;
  if (state == "failed") return Tone::bad;
  return state == "retrying" ? Tone::warning : Tone::plain;
}

Cell verdict(const api::WarmResponse& warmth) {
  if (warmth.pre_pulls().empty()) return {"The node is warm: prePullImages is empty."};
  const bool warm = is_warm(warmth);
  return {fmt::format("The node is {}: {} of {} pre-pulls present.", warm ? "warm" : "not warm",
                      count_present(warmth), warmth.pre_pulls_size()),
          warm ? Tone::good : Tone::warning};
}

Lines pre_pulls_table(const api::WarmResponse& warmth, const Screen& screen) {
  std::vector<Row> rows;
  for (const api::PrePull& entry : warmth.pre_pulls()) {
    const Tone tone = tone_of(entry.state());
    Row row{
        .cells = {{entry.state(), tone}, {entry.image()}, {entry.kept_private() ? "yes" : "no"}},
        .wrap_notes = true};
    if (!entry.reason().empty()) row.notes.push_back({entry.reason(), tone});
    rows.push_back(std::move(row));
  }
  return render_table({{"STATE"}, {.title = "IMAGE", .shrinks = true}, {"PRIVATE"}}, rows, screen);
}

Lines pins_table(const api::WarmResponse& warmth, const Screen& screen) {
  std::vector<Row> rows;
  for (const api::Pin& pin : warmth.pins()) {
    if (pin.images().empty()) rows.push_back({{{pin.pattern()}, {"<none>", Tone::faint}}});
    for (const std::string& image : pin.images()) rows.push_back({{{pin.pattern()}, {image}}});
  }
  return render_table({{.title = "PATTERN", .shrinks = true}, {.title = "PINS", .shrinks = true}},
                      rows, screen);
}

}  // namespace

bool is_warm(const api::WarmResponse& warmth) {
  return count_present(warmth) == warmth.pre_pulls_size();
}

Lines warmth_view(const api::WarmResponse& warmth, const Screen& screen) {
  Lines lines{render_line(verdict(warmth), screen)};
  const auto append = [&lines](const Lines& table) {
    lines.emplace_back();
    lines.insert(lines.end(), table.begin(), table.end());
  };
  if (!warmth.pre_pulls().empty()) append(pre_pulls_table(warmth, screen));
  if (!warmth.pins().empty()) append(pins_table(warmth, screen));
  return lines;
}

}  // namespace pulld::ctl

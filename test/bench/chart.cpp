#include "bench/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace pulld::bench {
namespace {

constexpr int columns = 2;
constexpr int margin = 20;
constexpr int header_height = 68;
constexpr int panel_width = 430;
constexpr int panel_header_height = 40;
constexpr int panel_gap = 18;
constexpr int label_width = 115;
constexpr int longest_bar = 245;
constexpr int row_height = 19;
constexpr int bar_height = 14;

constexpr auto ink = "#1f2328";
constexpr auto faint_ink = "#59636e";
constexpr auto kubelet_colour = "#9aa4af";
constexpr auto pulld_colour = "#0969da";
constexpr auto ideal_colour = "#2da44e";
constexpr auto unfinished_colour = "#cf222e";

struct Font {
  int size = 12;
  const char* colour = ink;
  bool bold = false;
};

// `words` must hold no markup.
std::string text(double x, int y, const Font& font, const std::string& words) {
  return fmt::format(R"(<text x="{:.0f}" y="{}" font-size="{}" fill="{}"{}>{}</text>)"
                     "\n",
                     x, y, font.size, font.colour, font.bold ? R"( font-weight="bold")" : "",
                     words);
}

struct Bar {
  std::string label;
  double seconds = 0;
  const char* colour = kubelet_colour;
  bool bold = false;
};

std::vector<Bar> bars_of(const Race& race) {
  std::vector<Bar> bars;
  bars.reserve(race.entries.size());
  for (const auto& [setting, outcome] : race.entries) {
    bars.push_back({setting.name, outcome.mean_wait, setting.pulld ? pulld_colour : kubelet_colour,
                    setting.pulld});
  }
  bars.push_back({"ideal", race.ideal.mean_wait, ideal_colour});
  return bars;
}

std::string draw(const Bar& bar, int y, double longest_seconds, Duration give_up) {
  const int baseline = y + bar_height - 3;
  const std::string label = text(0, baseline, {.bold = bar.bold}, bar.label);
  if (std::isinf(bar.seconds)) {
    return label + text(label_width, baseline, {.colour = unfinished_colour},
                        fmt::format("unfinished after {:g} s", to_seconds(give_up)));
  }
  const double width = longest_bar * bar.seconds / longest_seconds;
  return label +
         fmt::format(R"(<rect x="{}" y="{}" width="{:.1f}" height="{}" fill="{}"/>)"
                     "\n",
                     label_width, y, width, bar_height, bar.colour) +
         text(label_width + width + 5, baseline, {.bold = bar.bold},
              fmt::format("{:.1f} s", bar.seconds));
}

std::string panel(const Race& race, double longest_seconds) {
  std::string svg = text(0, 14, {.size = 14, .bold = true}, race.workload.name) +
                    text(0, 30, {.size = 11, .colour = faint_ink}, race.workload.about);
  int y = panel_header_height;
  for (const Bar& bar : bars_of(race)) {
    svg += draw(bar, y, longest_seconds, race.workload.give_up);
    y += row_height;
  }
  return svg;
}

double longest_wait(const std::vector<Race>& races) {
  double longest = 0;
  for (const Race& race : races) {
    for (const Bar& bar : bars_of(race)) {
      if (std::isfinite(bar.seconds)) longest = std::max(longest, bar.seconds);
    }
  }
  return longest;
}

}  // namespace

std::string chart(const std::vector<Race>& races, const std::string& subtitle) {
  const auto panel_height =
      panel_header_height + row_height * std::ssize(bars_of(races.front())) + panel_gap;
  const auto rows = (std::ssize(races) + columns - 1) / columns;

  // The background keeps it legible on a dark page.
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
      R"( font-family="Helvetica, Arial, sans-serif">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
      "\n",
      2 * margin + columns * panel_width, header_height + rows * panel_height);
  svg += text(margin, 30, {.size = 17, .bold = true},
              "Mean wait from a pod's creation to its image (shorter is better)");
  svg += text(margin, 49, {.colour = faint_ink}, subtitle);
  for (int i = 0; i < std::ssize(races); ++i) {
    svg += fmt::format(
        "<g transform=\"translate({} {})\">\n{}</g>\n", margin + i % columns * panel_width,
        header_height + i / columns * panel_height, panel(races[i], longest_wait(races)));
  }
  return svg + "</svg>\n";
}

}  // namespace pulld::bench

#include "bench/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "bench/statistics.hpp"

namespace pulld::bench {
namespace {

using Row = std::vector<std::string>;

// A smaller lead than this share is taken for noise.
constexpr double noise = 0.05;

std::size_t characters(const std::string& utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// The first row is the heading.
std::string table(std::vector<Row> rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], characters(row[i]));
    }
  }
  Row rule;
  for (const std::size_t width : widths) rule.emplace_back(width, '-');
  rows.insert(rows.begin() + 1, rule);

  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += "| " + row[i] + std::string(widths[i] - characters(row[i]) + 1, ' ');
    }
    text += "|\n";
  }
  return text;
}

// One figure of one race, across its settings. Less is better.
struct Comparison {
  const Race& race;
  std::string figure;
  std::function<double(const Outcome&)> of;
  int decimals = 1;

  [[nodiscard]] std::string shown(const Outcome& outcome) const {
    const double value = of(outcome);
    return std::isinf(value) ? "unfinished" : fmt::format("{:.{}f}", value, decimals);
  }

  [[nodiscard]] const Entry& best() const {
    return *std::ranges::min_element(race.entries, {},
                                     [this](const Entry& entry) { return of(entry.outcome); });
  }

  [[nodiscard]] Row row(const std::string& label) const {
    Row cells{label};
    for (const Entry& entry : race.entries) {
      const std::string cell = shown(entry.outcome);
      const bool wins = std::isfinite(of(entry.outcome)) && cell == shown(best().outcome);
      cells.push_back(wins ? "**" + cell + "**" : cell);
    }
    cells.push_back(shown(race.ideal));
    return cells;
  }

  // A list item if pulld lost, or else nothing.
  [[nodiscard]] std::string loss() const {
    const Entry& winner = best();
    for (const Entry& entry : race.entries) {
      if (entry.setting.pulld && of(winner.outcome) < (1 - noise) * of(entry.outcome) &&
          shown(winner.outcome) != shown(entry.outcome)) {
        return fmt::format("- {}, {}: {} against {} with {}\n", race.workload.name, figure,
                           shown(entry.outcome), shown(winner.outcome), winner.setting.name);
      }
    }
    return {};
  }
};

std::vector<Comparison> further_comparisons(const Race& race) {
  std::vector<Comparison> all{{race, "last image (s)", &Outcome::last_image}};
  if (race.ideal.system_wait) {
    all.push_back({race, "kube-system's longest wait (s)",
                   [](const Outcome& outcome) { return outcome.system_wait.value_or(0); }});
  }
  if (race.workload.on_disk) {
    for (const auto& [name, share] : {std::pair{"median", 0.5}, {"p99", 0.99}}) {
      all.push_back(
          {race, fmt::format("neighbour's fsync, {} (ms)", name),
           [at = share](const Outcome& outcome) { return 1e3 * quantile(outcome.fsyncs, at); }});
    }
  }
  return all;
}

// The bytes of a run that was cut short, or spent on images that cannot finish, compare with none.
bool all_images_came(const Race& race) {
  const Workload& workload = race.workload;
  return std::ranges::all_of(workload.pods,
                             [&](const auto& pod) { return workload.counts(pod); }) &&
         std::ranges::all_of(race.entries, [](const Entry& entry) {
           return std::isfinite(entry.outcome.last_image);
         });
}

Row heading(const std::string& corner, const Race& race) {
  Row cells{corner};
  for (const Entry& entry : race.entries) cells.push_back(entry.setting.name);
  cells.emplace_back("ideal");
  return cells;
}

Row traffic_row(const std::vector<Race>& races) {
  std::vector<double> sums(races.front().entries.size() + 1);
  for (const Race& race : races) {
    if (!all_images_came(race)) continue;
    for (std::size_t i = 0; i < race.entries.size(); ++i) {
      sums[i] += race.entries[i].outcome.megabytes_sent;
    }
    sums.back() += race.ideal.megabytes_sent;
  }
  Row cells{"all that every setting finished: MB sent"};
  for (const double sum : sums) cells.push_back(fmt::format("{:.0f}", sum));
  return cells;
}

Row pod_row(const PodRace& race, const std::string& figure, double PodOutcome::*of,
            int decimals = 1) {
  const auto shown = [&](const PodOutcome& outcome) {
    return fmt::format("{:.{}f}", outcome.*of, decimals);
  };
  const auto ratio_to = [&](double other) {
    return fmt::format("{:.2f}", race.with_watch.*of / other);
  };
  return {race.workload.name + ": " + figure,
          shown(race.serial),
          race.unlimited ? shown(*race.unlimited) : "-",
          shown(race.pulld_alone),
          shown(race.with_watch),
          ratio_to(std::min(race.serial.*of, race.unlimited.value_or(race.serial).*of)),
          ratio_to(race.pulld_alone.*of)};
}

}  // namespace

std::string race_tables(const std::vector<Race>& races) {
  std::vector<Row> waits{heading("Mean wait (s)", races.front())};
  std::vector<Row> others{heading("Other figures", races.front())};
  std::string losses;
  for (const Race& race : races) {
    const Comparison wait{race, "mean wait (s)", &Outcome::mean_wait};
    waits.push_back(wait.row(race.workload.name));
    losses += wait.loss();
    for (const Comparison& other : further_comparisons(race)) {
      others.push_back(other.row(race.workload.name + ": " + other.figure));
      losses += other.loss();
    }
  }
  if (std::ranges::any_of(races, all_images_came)) others.push_back(traffic_row(races));

  std::string text = table(waits) + "\n" + table(others);
  if (losses.empty()) return text;
  return fmt::format("{}\nWhere a kubelet setting beat pulld by more than {:.0f} %:\n\n{}", text,
                     100 * noise, losses);
}

std::string wait_table(const std::vector<Race>& races) {
  std::vector<Row> rows{heading("Mean wait (s)", races.front())};
  for (const Race& race : races) {
    rows.push_back(Comparison{race, "", &Outcome::mean_wait}.row(race.workload.name));
  }
  if (std::ranges::any_of(races, all_images_came)) rows.push_back(traffic_row(races));
  // The ideal has one connection for each layer, so it is no bound here.
  for (Row& row : rows) row.pop_back();
  return table(rows);
}

std::string pod_table(const std::vector<PodRace>& races) {
  std::vector<Row> rows{{"Whole pods", "kubelet-serial", "kubelet-unlimited", "pulld-alone",
                         "pulld-watch", "to the kubelet's best", "to pulld-alone"}};
  for (const PodRace& race : races) {
    const std::vector<PodPlan>& pods = race.workload.pods;
    const auto timed = std::ranges::count_if(pods, &PodPlan::is_timed);
    if (std::ranges::any_of(pods, &PodPlan::urgent)) {
      rows.push_back(pod_row(race, "the urgent pod's wait (s)", &PodOutcome::urgent_wait));
    }
    rows.push_back(pod_row(race, timed > 1 ? "mean wait (s)" : "wait (s)", &PodOutcome::mean_wait));
    if (timed > 1) rows.push_back(pod_row(race, "last pod (s)", &PodOutcome::last_pod));
    if (timed < std::ssize(pods)) {
      rows.push_back(pod_row(race, "MB sent", &PodOutcome::megabytes_sent, 0));
    }
  }
  return table(rows);
}

std::string workload_table(const std::vector<PodWorkload>& workloads) {
  std::vector<Row> rows{{"Workload", "Pods", "Link"}};
  for (const PodWorkload& workload : workloads) {
    rows.push_back({workload.name, workload.about,
                    fmt::format("{} MB/s", workload.link.rate / test::megabyte)});
  }
  return table(rows);
}

std::string workload_table(const std::vector<Workload>& workloads) {
  std::vector<Row> rows{{"Workload", "Pods", "Link", "Unfinished after"}};
  for (const Workload& workload : workloads) {
    rows.push_back({workload.name, workload.about,
                    fmt::format("{} MB/s", workload.link.rate / test::megabyte),
                    fmt::format("{:g} s", to_seconds(workload.give_up))});
  }
  return table(rows);
}

std::string overhead_table(const std::vector<Figure>& figures) {
  std::vector<Row> rows{{"Figure", "Measured", "At most", "Met", "Detail"}};
  for (const Figure& figure : figures) {
    const std::string verdict = figure.missed() ? "**no**" : "yes";
    rows.push_back({figure.name,
                    fmt::format("{:.{}f}{}", figure.value, figure.decimals, figure.unit),
                    figure.at_most ? fmt::format("{:g}{}", *figure.at_most, figure.unit) : "",
                    figure.at_most ? verdict : "", figure.detail});
  }
  return table(rows);
}

}  // namespace pulld::bench

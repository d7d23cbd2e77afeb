// The program behind scripts/demo: the same pulls on three nodes at once, with and without pulld.

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <iterator>
#include <thread>

#include "ctl/terminal.hpp"
#include "demo/lane.hpp"
#include "pulld/base/text.hpp"
#include "support/node/isolate.hpp"

namespace pulld::demo {
namespace {

using namespace std::chrono_literals;
using ctl::Tone;
using test::megabyte;

constexpr Bytes link_rate = 10 * megabyte;

const std::vector<Image> images{
    {.name = "large", .size = 100 * megabyte},
    {.name = "hung", .size = 12 * megabyte, .wanted_after = 1s, .hangs = true},
    // Between two frames of the status, so that the next one shows them under way.
    {.name = "web", .size = 8 * megabyte, .wanted_after = 2500ms},
    {.name = "sidecar", .size = 4 * megabyte, .wanted_after = 4500ms},
    {.name = "worker", .size = 12 * megabyte, .wanted_after = 7500ms},
};

constexpr auto introduction =
    R"(Three private nodes want the same images, each over its own {}/s link:
a large one, one whose download hangs for good, and three small ones.

  SERIAL            pulls one at a time, as the kubelet does by default
  SERIAL, NO HANG   does the same, but is spared the hung image
  PULLD             pulls through pulld, with serializeImagePulls: auto

)";

std::vector<Image> without_hung() {
  std::vector<Image> healthy;
  std::ranges::remove_copy_if(images, std::back_inserter(healthy), &Image::hangs);
  return healthy;
}

void race(const std::vector<Lane*>& lanes, Instant start, const std::function<bool()>& is_over) {
  while (!is_over()) {
    if (test::now() - start > test::patience) throw std::runtime_error("the pulls did not finish");
    for (Lane* lane : lanes) lane->advance(start);
    std::this_thread::sleep_for(5ms);
  }
}

std::string seconds(Duration duration) {
  return fmt::format("{:4.1f}s", to_seconds(duration));
}

ctl::Cell outcome(const Lane& lane, const Image& image) {
  if (!lane.wants(image.name)) return {"    -", Tone::faint};
  if (const auto time = lane.time_for(image.name)) return {seconds(*time), Tone::good};
  return image.hangs ? ctl::Cell{" hung", Tone::warning} : ctl::Cell{"never", Tone::bad};
}

ctl::Lines results(const std::vector<Lane*>& lanes) {
  std::vector<ctl::Row> rows;
  for (const Image& image : images) {
    ctl::Row row{{{image.name}, {format_bytes(image.size)}, {seconds(image.wanted_after)}}};
    for (const Lane* lane : lanes) row.cells.push_back(outcome(*lane, image));
    rows.push_back(std::move(row));
  }
  return ctl::render_table(
      {{"IMAGE"}, {"SIZE"}, {"WANTED AT"}, {"SERIAL"}, {"SERIAL, NO HANG"}, {"PULLD"}}, rows,
      ctl::current_screen());
}

void show() {
  ctl::print(fmt::format(introduction, format_bytes(link_rate)));
  Lane serial{Lane::Puller::serial, images, link_rate};
  Lane spared{Lane::Puller::serial, without_hung(), link_rate};
  Lane scheduled{Lane::Puller::pulld, images, link_rate};
  const std::vector lanes{&serial, &spared, &scheduled};

  const Instant start = test::now();
  const auto settled = [&lanes] { return std::ranges::all_of(lanes, &Lane::settled); };
  if (ctl::current_screen().columns) {
    ctl::print("$ pullctl status --watch\n");
    test::Process watch{scheduled.pulld().ctl({"status", "--watch"})};
    race(lanes, start, settled);
    std::this_thread::sleep_for(1200ms);  // For one more frame, which shows how it ended.
    watch.stop();
  } else {
    // A pipe cannot redraw, so it gets one frame, from when the last image is under way.
    const Duration moment = images.back().wanted_after + 500ms;
    race(lanes, start, [&] { return test::now() >= start + moment; });
    ctl::print(fmt::format("$ pullctl status    # after {:.0f} s\n", to_seconds(moment)));
    test::Process status{scheduled.pulld().ctl({"status"})};
    race(lanes, start, [&] { return settled() && !status.running(); });
  }

  ctl::print("\nHow long each image was waited for:\n\n");
  ctl::print(results(lanes));
  ctl::print("\nnever: still queued behind the hung image when the others were done.\n");
}

}  // namespace
}  // namespace pulld::demo

int main() {
  try {
    // From here on, however the program ends, it leaves no process, mount or file.
    if (!pulld::test::isolate()) {
      throw std::runtime_error(
          "cannot make private namespaces; that takes root, and in a container --privileged");
    }
    pulld::demo::show();
  } catch (const std::exception& error) {
    std::cerr << "demo: " << error.what() << '\n';
    return 1;
  }
}

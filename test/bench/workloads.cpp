#include "bench/workloads.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace pulld::bench {
namespace {

using namespace std::chrono_literals;
using test::Fault;
using test::megabyte;

constexpr test::Link usual_link{.rate = 50 * megabyte, .latency = 5ms};

// A kubelet that is held up here stays so for minutes, and every run would pay for watching it.
constexpr Duration give_up_on_faults = 14s;

// Images that no other pod uses, each with one pod.
struct Wave {
  std::string name;
  std::vector<Bytes> megabytes;
  Duration start{};
  Duration gap = 100ms;
  int layers = 2;
  int files_per_layer = 1;
  Fault fault = Fault::none;
  std::string pod_namespace = "default";
};

void add(Workload& workload, const Wave& wave) {
  for (int i = 0; i < std::ssize(wave.megabytes); ++i) {
    const std::string name = fmt::format("{}-{}", wave.name, i);
    auto layers = test::own_layers(name, wave.megabytes[i] * megabyte, wave.layers);
    for (auto& layer : layers) layer.files = wave.files_per_layer;
    workload.images.push_back(
        {.name = name, .content = {.layers = layers, .runnable = true}, .fault = wave.fault});
    workload.pods.push_back({wave.start + i * wave.gap, name, wave.pod_namespace});
  }
}

std::vector<Bytes> times(std::size_t count, Bytes megabytes) {
  return std::vector<Bytes>(count, megabytes);
}

Workload stuck_images() {
  Workload workload{.name = "stuck-images",
                    .about = "5 images that stall, trickle or never answer, then 5 of 8 MB",
                    .link = usual_link,
                    .give_up = give_up_on_faults};
  add(workload, {.name = "stalling", .megabytes = times(3, 24), .fault = Fault::stall});
  add(workload, {.name = "trickling", .megabytes = {24}, .start = 300ms, .fault = Fault::trickle});
  add(workload, {.name = "mute", .megabytes = {24}, .start = 400ms, .fault = Fault::mute});
  add(workload, {.name = "healthy", .megabytes = times(5, 8), .start = 1500ms, .gap = 400ms});
  return workload;
}

Workload dead_connection() {
  Workload workload{.name = "dead-connection",
                    .about = "a 48 MB image whose first connections hang, then 3 of 16 MB",
                    .link = usual_link,
                    .give_up = give_up_on_faults};
  add(workload, {.name = "unlucky", .megabytes = {48}, .fault = Fault::stall_once});
  add(workload, {.name = "healthy", .megabytes = times(3, 16), .start = 800ms, .gap = 400ms});
  return workload;
}

Workload equal_large() {
  Workload workload{
      .name = "equal-large", .about = "3 images of 130 MB at once", .link = usual_link};
  add(workload, {.name = "large", .megabytes = times(3, 130)});
  return workload;
}

Workload small_behind_large() {
  Workload workload{.name = "small-behind-large",
                    .about = "3 images of 130 MB, then 8 of 5 MB",
                    .link = usual_link};
  add(workload, {.name = "large", .megabytes = times(3, 130)});
  add(workload, {.name = "small", .megabytes = times(8, 5), .start = 1s, .gap = 300ms});
  return workload;
}

Workload far_registry() {
  Workload workload{
      .name = "far-registry",
      .about = "8 images of 8 MB, 150 ms away, at 4 MB/s a connection",
      .link = {.rate = usual_link.rate, .connection_rate = 4 * megabyte, .latency = 150ms}};
  add(workload, {.name = "far", .megabytes = times(8, 8)});
  return workload;
}

Workload replicas() {
  Workload workload{.name = "replicas",
                    .about = "8 pods of one 240 MB image, then 4 images of 6 MB",
                    .link = usual_link};
  add(workload, {.name = "replicated", .megabytes = {240}});
  for (int i = 1; i < 8; ++i) workload.pods.push_back({i * 100ms, workload.images.front().name});
  add(workload, {.name = "small", .megabytes = times(4, 6), .start = 1500ms, .gap = 400ms});
  return workload;
}

Workload node_boot() {
  Workload workload{.name = "node-boot",
                    .about = "9 images of 4 to 170 MB, then 3 for kube-system",
                    .link = usual_link};
  add(workload, {.name = "app", .megabytes = {90, 12, 170, 6, 45, 18, 60, 4, 9}, .layers = 3});
  add(workload,
      {.name = "system", .megabytes = {28, 9, 16}, .start = 1s, .pod_namespace = "kube-system"});
  return workload;
}

Workload small_files() {
  Workload workload{.name = "small-files",
                    .about = "4 gzipped images, each 48 MB in 4,500 files, to disk at 500 MB/s",
                    .link = {.rate = 500 * megabyte, .latency = 1ms},
                    .on_disk = true};
  add(workload, {.name = "files", .megabytes = times(4, 48), .layers = 3, .files_per_layer = 1500});
  return workload;
}

Workload one_image(std::string name, std::string about, const test::Link& link, Wave image) {
  Workload workload{.name = std::move(name), .about = std::move(about), .link = link};
  image.name = "app";
  image.files_per_layer = 8;
  add(workload, image);
  return workload;
}

}  // namespace

const test::ImageSpec& Workload::image_of(const Arrival& pod) const {
  return *std::ranges::find(images, pod.image, &test::ImageSpec::name);
}

bool Workload::counts(const Arrival& pod) const {
  const Fault fault = image_of(pod).fault;
  return fault != Fault::stall && fault != Fault::trickle && fault != Fault::mute;
}

std::vector<Workload> all_workloads() {
  return {stuck_images(), dead_connection(), equal_large(), small_behind_large(),
          far_registry(), replicas(),        node_boot(),   small_files()};
}

std::vector<Workload> large_workloads() {
  constexpr test::Link cloud{
      .rate = 200 * megabyte, .connection_rate = 12 * megabyte, .latency = 40ms};
  return {
      one_image("one-layer", "one gzipped layer of 300 MB, at 12 MB/s a connection", cloud,
                {.megabytes = {300}, .layers = 1}),
      one_image("twelve-layers", "12 gzipped layers of 30 MB, at 12 MB/s a connection", cloud,
                {.megabytes = {360}, .layers = 12}),
      one_image("near-registry", "4 gzipped layers of 75 MB, 2 ms away",
                {.rate = 400 * megabyte, .latency = 2ms}, {.megabytes = {300}, .layers = 4}),
      one_image("thin-link", "6 gzipped layers of 30 MB", {.rate = 15 * megabyte, .latency = 40ms},
                {.megabytes = {180}, .layers = 6}),
      one_image("range-ignored", "2 gzipped layers of 90 MB, from a registry that ignores Range",
                {.rate = 30 * megabyte, .latency = 40ms},
                {.megabytes = {180}, .fault = Fault::ignores_range}),
  };
}

Workload shrunk(Workload workload) {
  constexpr int factor = 50;
  for (auto& image : workload.images) {
    for (auto& layer : image.content.layers) {
      layer.size /= factor;
      layer.files = std::max(1, layer.files / factor);
    }
  }
  return workload;
}

}  // namespace pulld::bench

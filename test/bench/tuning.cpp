#include "bench/tuning.hpp"

#include "setup/tuning.hpp"

namespace pulld::bench {
namespace {

const std::string transfer = "[plugins.\"io.containerd.transfer.v1.local\"]\n";

Setting pulld_with(const std::string& name, const std::string& toml) {
  return {.name = "pulld-" + name,
          .config = "serializeImagePulls: auto\n",
          .pulld = true,
          .containerd_toml = toml};
}

std::vector<Setting> setups(const std::string& containerd_version) {
  const setup::Runtime runtime{
      .kind = setup::Runtime::Kind::containerd,
      .containerd = {.version = runtime_config::find_version(containerd_version).value(),
                     .snapshotter = "overlayfs"}};
  const auto line = [](const setup::Advice& advice) {
    return advice.setting ? advice.setting->line() + '\n' : "";
  };
  const Tree machine{"/"};
  const std::string tuned = transfer + line(setup::advise_downloads(runtime)) +
                            line(setup::advise_unpacks(machine, runtime));
  return {pulld_with("tuned", tuned),
          pulld_with("parts", tuned + line(setup::advise_parts(machine, runtime)))};
}

std::vector<Setting> joined(std::vector<Setting> first, const std::vector<Setting>& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

}  // namespace

std::vector<Setting> settings_for_large_images(const std::string& containerd_version) {
  const std::string by_hand = transfer +
                              "max_concurrent_downloads = 12\nmax_concurrent_unpacks = 2\n"
                              "concurrent_layer_fetch_buffer = 16777216\n";
  return joined({{.name = "shipped"}, {.name = "by-hand", .containerd_toml = by_hand}},
                setups(containerd_version));
}

std::vector<Setting> settings_for_tuned_races(const std::string& containerd_version) {
  return joined({pulld_with("auto", "")}, setups(containerd_version));
}

std::vector<Workload> tuned_races() {
  std::vector<Workload> workloads = all_workloads();
  std::erase_if(workloads, [](const Workload& workload) {
    return workload.name != "stuck-images" && workload.name != "small-behind-large" &&
           workload.name != "node-boot";
  });
  return workloads;
}

}  // namespace pulld::bench

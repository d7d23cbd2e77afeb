// --tune-runtime and --fetch-in-parts.

#include "fixture.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

const std::string images = "[plugins.'io.containerd.cri.v1.images']\n";
const setup::SetupOptions both{.tune_runtime = true, .fetch_in_parts = true};

struct TunedNode : FakeNode {
  explicit TunedNode(const std::string& config = {}, int cores = 4, int gibibytes = 16) {
    containerd_version = "2.3.4";
    write(containerd_config, "version = 3\n" + config);
    write("/proc/meminfo", "MemTotal:   " + std::to_string(gibibytes << 20) + " kB\n");
    for (int core = 0; core < cores; ++core) append("/proc/cpuinfo", "processor\t: 0\n");
  }

  [[nodiscard]] bool has_line(const std::string& text) const {
    return contains("\n" + text).match(read(containerd_config));
  }
};

TEST_CASE("tuning says what it set and why, lasts, and can be taken back by each flag or whole") {
  TunedNode node;
  const auto stock = node.snapshot();
  const std::string said = node.set_up(both);
  for (const char* line : {"max_concurrent_downloads = 48", "max_concurrent_unpacks = 256",
                           "concurrent_layer_fetch_buffer = 16777216"}) {
    CHECK(node.has_line(line));
    CHECK_THAT(said, contains(std::string{"containerd gets "} + line + ": "));
  }
  CHECK_THAT(node.set_up(), contains("No file needs a change"));
  CHECK_THAT(node.doctor().out, contains("since concurrent_layer_fetch_buffer is set"));

  node.set_up({.fetch_in_parts = false});
  CHECK_FALSE(node.has_line("concurrent_layer_fetch_buffer"));
  CHECK(node.has_line("max_concurrent_unpacks"));
  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("layers come in parts only on request, and never with three permits") {
  TunedNode node;
  const bool in_parts = GENERATE(false, true);
  node.set_up({.tune_runtime = !in_parts, .fetch_in_parts = in_parts});
  CHECK(node.has_line("max_concurrent_downloads = 48"));
  CHECK(node.has_line("concurrent_layer_fetch_buffer") == in_parts);
}

TEST_CASE("parallel unpacking is only for versions that unpack rightly") {
  const auto [version, is_safe] = GENERATE(table<std::string, bool>({{"1.7.20", false},
                                                                     {"2.1.4", false},
                                                                     {"2.2.3", false},
                                                                     {"2.2.4", true},
                                                                     {"2.3.0", false},
                                                                     {"2.3.1", true},
                                                                     {"3.0.0", true}}));
  CAPTURE(version);
  TunedNode node;
  node.containerd_version = version;
  node.write(containerd_config, "version = 2\n");
  node.set_up(both);
  CHECK(node.has_line("max_concurrent_unpacks") == is_safe);
}

TEST_CASE("the settings follow the snapshotter, the cores and the memory") {
  TunedNode lazy{images + "snapshotter = 'stargz'\n"};
  CHECK_THAT(lazy.set_up(both), contains("the snapshotter stargz unpacks one layer at a time"));
  CHECK_FALSE(lazy.has_line("max_concurrent_unpacks"));

  TunedNode small{"", 1, 2};
  CHECK_THAT(small.set_up(both), contains("needs two cores"));
  CHECK(small.has_line("concurrent_layer_fetch_buffer = 4194304"));
}

TEST_CASE("on the local pull path the CRI plugin's own keys are set") {
  TunedNode node{images + "discard_unpacked_layers = true\n"};
  CHECK_THAT(node.doctor().out, contains("shares 3 downloads"));
  CHECK_THAT(node.set_up(both), contains("discard_unpacked_layers makes it unpack one layer"));
  CHECK(node.has_line("max_concurrent_downloads = 48"));
  CHECK(node.has_line("concurrent_layer_fetch_buffer"));
  CHECK_THAT(node.read(containerd_config), !contains("transfer"));
}

TEST_CASE("the operator's higher values stay") {
  const std::string own =
      "[plugins.'io.containerd.transfer.v1.local']\nmax_concurrent_downloads = 64\n"
      "max_concurrent_unpacks = 500\nconcurrent_layer_fetch_buffer = 1048576\n";
  TunedNode node{own};
  node.set_up(both);
  CHECK(node.read(containerd_config) == "version = 3\n" + own);
}

TEST_CASE("in an image without containerd, only what suits every version is tuned") {
  TunedNode node;
  node.live = false;
  node.write(containerd_config, "version = 2\n" + images + "discard_unpacked_layers = true\n");
  CHECK_THAT(node.setup(both).err, contains("its version is unknown here"));

  node.write(containerd_config, "version = 2\n");
  node.set_up(both);
  CHECK(node.has_line("max_concurrent_downloads = 48"));
  CHECK_FALSE(node.has_line("max_concurrent_unpacks"));
  node.live = true;
  node.set_up();
  CHECK(node.has_line("max_concurrent_unpacks"));
}

TEST_CASE("a containerd that cannot run here still tells its version") {
  TunedNode node;
  node.live = false;
  node.containerd_version = "";
  node.write("/usr/bin/containerd",
             std::string(mebibyte - 150, '\xff') +
                 "-ldflags=\"-X github.com/containerd/containerd/v2/version.Version=v2.3.14\"");
  node.set_up(both);
  CHECK(node.has_line("max_concurrent_unpacks"));
}

TEST_CASE("a setting goes into the drop-in that has the last word") {
  const std::string drop_in = "/etc/containerd/conf.d/50-site.toml";
  TunedNode node{"imports = [\n  '/etc/containerd/conf.d/*.toml',\n]\n"};
  node.write(drop_in,
             "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nmax_concurrent_downloads = 6\n");
  node.set_up({.lift_download_limit = true});
  CHECK_THAT(node.read(drop_in), contains("\nmax_concurrent_downloads = 48"));
  CHECK_FALSE(node.has_line("max_concurrent_downloads"));
}

TEST_CASE("doctor notices a setting of setup's that the node has outgrown") {
  const std::string drop_in = "/etc/containerd/conf.d/50-site.toml";
  TunedNode node{"imports = ['conf.d/*.toml']\n"};
  node.write(drop_in, images + "discard_unpacked_layers = true\n");
  const setup::SetupOptions lift{
      .lift_download_limit = true, .restart_kubelet = true, .restart_runtime = true};
  node.set_up(lift);
  node.remove(drop_in);
  CHECK(findings(node) == std::vector<std::string>{"runtime-outdated"});
  node.set_up(lift);
  CHECK_THAT(node.read(containerd_config), contains("transfer") && !contains("images"));
}

TEST_CASE("a journal from before these flags still opens, and undoes") {
  TunedNode node;
  const auto stock = node.snapshot();
  node.set_up({.lift_download_limit = true});
  const std::string journal = "/var/lib/pulld-setup/journal.json";
  std::string text = node.read(journal);
  for (const std::string key : {R"("tuneRuntime": false,)", R"("fetchInParts": false,)"}) {
    text.erase(text.find(key), key.size());
  }
  node.write(journal, text);
  CHECK_THAT(node.set_up(), contains("No file needs a change"));
  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("background pulls get the kubelet's disk thresholds, from its file and its flags") {
  FakeNode node;
  node.append("/var/lib/kubelet/config.yaml", "imageGCHighThresholdPercent: 75\n");
  node.write("/etc/default/kubelet",
             "KUBELET_EXTRA_ARGS=--eviction-hard=memory.available<1Gi,imagefs.available<8Gi");
  node.set_up();
  CHECK(node.pulld().scheduling.reserve == scheduler::DiskReserve{0.25, 8 * gibibyte});
}

}  // namespace
}  // namespace pulld::test

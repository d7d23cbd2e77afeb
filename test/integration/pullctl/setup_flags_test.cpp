#include "support/catch.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace pulld::test {
namespace {

TEST_CASE("each tuning flag lasts until its own opposite is given") {
  const TempDir root;
  write_file(root / "etc/systemd/system/kubelet.service",
             "[Service]\nExecStart=/usr/bin/kubelet --config /etc/kubelet.yaml\n");
  const Path config = root / "etc/containerd/config.toml";
  write_file(config, "version = 3\n");
  const auto config_after = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {built_program("pullctl"), "setup", "--root", root.path()});
    must_run(flags);
    return read_file(config);
  };

  const std::string tuned = config_after({"--tune-runtime", "--fetch-in-parts"});
  CHECK_THAT(tuned, contains("concurrent_layer_fetch_buffer"));
  CHECK(config_after({}) == tuned);
  CHECK_THAT(config_after({"--no-fetch-in-parts"}),
             contains("max_concurrent_downloads") && !contains("concurrent_layer_fetch_buffer"));
  CHECK(config_after({"--no-tune-runtime"}) == "version = 3\n");
}

TEST_CASE("--no-watch-pods lasts until --watch-pods is given") {
  const TempDir root;
  write_file(root / "etc/systemd/system/kubelet.service",
             "[Service]\nExecStart=/usr/bin/kubelet --kubeconfig /etc/kubelet.conf\n");
  const auto watches_after = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {built_program("pullctl"), "setup", "--root", root.path()});
    must_run(flags);
    return std::filesystem::exists(root / "etc/systemd/system/pulld-watch.service.d");
  };
  CHECK(watches_after({}));
  CHECK_FALSE(watches_after({"--no-watch-pods"}));
  CHECK_FALSE(watches_after({}));
  CHECK(watches_after({"--watch-pods"}));
}

}  // namespace
}  // namespace pulld::test

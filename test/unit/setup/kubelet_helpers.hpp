#pragma once

#include "setup/unit_file.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"

namespace pulld::test {

using Words = std::vector<std::string>;

inline const std::string kubelet = "kubelet.service";
inline const std::string unit_path = "/etc/systemd/system/kubelet.service";
inline const std::string kubelet_config = "/var/lib/kubelet/config.yaml";
inline const std::string refresh_drop_in = unit_path + ".d/zz-pulld-refresh.conf";

inline std::string unit_with(const std::string& command) {
  return "[Service]\nExecStart=" + command + '\n';
}

inline Words command_of(const FakeNode& node) {
  return setup::read_service(Tree{node.path("/")}, kubelet).value_or(setup::Service{}).command;
}

inline void check_refused(FakeNode& node, const std::string& cause,
                          const setup::SetupOptions& options = {}) {
  const auto before = node.snapshot();
  const Output output = node.setup(options);
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains(cause));
  CHECK(node.snapshot() == before);
}

// As systemd starts the kubelet: the refresh comes first, and may fail.
inline Output start_kubelet(FakeNode& node) {
  node.runs.erase(kubelet);
  Output output = node.setup({.refresh = true});
  node.start(kubelet);
  return output;
}

inline bool reads_drop_ins(const Words& command) {
  return setup::flag_value(command, "--config-dir").has_value();
}

inline std::string logged(const std::string& settings) {
  return R"({"msg":"KubeletConfiguration","configuration":)" + settings + "}\nmore\n";
}

}  // namespace pulld::test

#include "integration/rig.hpp"
#include "pulld/base/version.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

const std::string heading = "apiVersion: pulld.config/v1\nkind: PulldConfiguration\n";

Output run_pulld(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), built_program("pulld"));
  return run({.argv = arguments});
}

std::string effective(std::vector<std::string> arguments) {
  arguments.emplace_back("--check-config");
  const Output output = run_pulld(arguments);
  INFO(output.err);
  REQUIRE(output.status == 0);
  return output.out;
}

TEST_CASE("--version and --help print and succeed") {
  const Output version_output = run_pulld({"--version"});
  CHECK(version_output.status == 0);
  CHECK(version_output.out == "pulld " + std::string{version()} + "\n");

  const Output help = run_pulld({"--help"});
  CHECK(help.status == 0);
  CHECK_THAT(help.out, contains("--serialize-image-pulls") && contains("--config-dir"));
}

TEST_CASE("a usage error names the argument") {
  for (const char* argument : {"--no-such-flag", "--config", "--registry-qps", "stray"}) {
    const Output output = run_pulld({"--check-config", argument});
    CHECK(output.status == 2);
    CHECK_THAT(output.err, contains(argument));
  }
}

TEST_CASE("--serialize-image-pulls is written as for the kubelet, and beats the file") {
  const TempDir dir;
  write_file(dir / "config.yaml", heading + "serializeImagePulls: auto\n");
  const auto mode = [&](const std::string& flag) {
    return effective({flag, "--config", dir / "config.yaml"});
  };
  CHECK_THAT(mode("--serialize-image-pulls"), contains("serializeImagePulls: true"));
  CHECK_THAT(mode("--serialize-image-pulls=true"), contains("serializeImagePulls: true"));
  CHECK_THAT(mode("--serialize-image-pulls=false"), contains("serializeImagePulls: false"));
  CHECK_THAT(effective({"--serialize-image-pulls=auto"}), contains("serializeImagePulls: auto"));

  const Output bad = run_pulld({"--check-config", "--serialize-image-pulls=maybe"});
  CHECK(bad.status == 1);
  CHECK_THAT(bad.err, contains("--serialize-image-pulls") && contains("maybe"));
}

TEST_CASE("--check-config fails on a pre-pull that the policy refuses") {
  const TempDir dir;
  write_file(dir / "config.yaml",
             heading + "prePullImages: [miner]\nimagePolicy: [{name: no-miners, deny: [miner]}]");
  const Output output = run_pulld({"--check-config", "--config", dir / "config.yaml"});
  CHECK(output.status == 1);
  CHECK_THAT(output.err, contains("config.yaml:3: prePullImages[0]") && contains("no-miners"));
  CHECK_THAT(output.out, contains("kind: PulldConfiguration"));
}

TEST_CASE("flags beat drop-ins, which beat the file, and the result loads as it is") {
  const TempDir dir;
  write_file(dir / "config.yaml",
             heading + "registryPullQPS: 1\nregistryBurst: 1\nmaxSlowPulls: 1");
  write_file(dir / "d/10.yaml", heading + "registryPullQPS: 2\nregistryBurst: 2");
  const std::string settings =
      effective({"--config", dir / "config.yaml", "--config-dir", dir / "d", "--registry-qps=9",
                 "--registry-qps", "3", "--max-parallel-image-pulls=4",
                 "--container-runtime-endpoint", "unix://" + (dir / "runtime.sock").string()});
  for (const char* line : {"maxSlowPulls: 1\n", "registryBurst: 2\n", "registryPullQPS: 3\n",
                           "maxParallelImagePulls: 4\n", "/runtime.sock"}) {
    CHECK_THAT(settings, contains(line));
  }

  write_file(dir / "printed.yaml", settings);
  CHECK(effective({"--config", dir / "printed.yaml"}) == settings);
  CHECK_THAT(effective({"--registry-burst=5"}), contains("registryBurst: 5\n"));
}

TEST_CASE("a broken file is an error with every problem, whether checked or started by hand") {
  const TempDir dir;
  write_file(dir / "config.yaml", heading + "registryBurst: -1\nmaxSlowPuls: 2\n");
  std::vector<std::string> arguments{"--config", dir / "config.yaml"};
  if (GENERATE(true, false)) arguments.emplace_back("--check-config");

  const Output output = run_pulld(arguments);

  CHECK(output.status == 1);
  CHECK(output.out.empty());
  CHECK_THAT(output.err, contains("config.yaml:3: registryBurst") &&
                             contains("config.yaml:4: maxSlowPuls") && contains("maxSlowPulls"));
}

TEST_CASE("the shipped configuration and its metrics drop-in load") {
  const TempDir drop_ins;
  std::filesystem::copy(source_dir() / "deploy/metrics-drop-in.yaml", drop_ins.path());
  const std::string settings =
      effective({"--config", source_dir() / "deploy/config.yaml", "--config-dir", drop_ins.path()});
  CHECK_THAT(settings, contains("serializeImagePulls: auto"));
  CHECK_THAT(settings, contains(":10270") && !contains("127.0.0.1"));
}

TEST_CASE("the shipped configuration means the same after a Windows editor has saved it") {
  const Path shipped = source_dir() / "deploy/config.yaml";
  std::string with_bom = "\xef\xbb\xbf";
  std::string utf16 = "\xff\xfe";
  for (const char c : read_file(shipped)) {
    for (const char unit : c == '\n' ? std::string{"\r\n"} : std::string{c}) {
      with_bom += unit;
      utf16 += {unit, '\0'};
    }
  }
  const TempDir dir;
  for (const std::string& saved : {with_bom, utf16}) {
    write_file(dir / "config.yaml", saved);
    CHECK(effective({"--config", dir / "config.yaml"}) == effective({"--config", shipped}));
  }
}

}  // namespace
}  // namespace pulld::test

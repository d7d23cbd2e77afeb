// What setup writes for the runtime: mirrors and containerd's settings.

#include <sstream>

#include "setup/edits.hpp"
#include "setup/runtime.hpp"
#include "support/catch.hpp"
#include "unit/setup/fixture.hpp"
#include "unit/setup/mirror_helpers.hpp"

namespace pulld::test {
namespace {

using Words = std::vector<std::string>;

const std::string header{setup::own_header};
const std::string mark = "  # added by pullctl setup\n";
const std::string cri_table = "[plugins.\"io.containerd.grpc.v1.cri\"";
const std::string images_table = "[plugins.\"io.containerd.cri.v1.images\"";
const std::string default_folder = "/etc/containerd/certs.d/_default";
const std::string with_hosts_folder =
    "version = 2\n" + cri_table + ".registry]\nconfig_path = '/etc/containerd/certs.d'\n";

void want_hub_mirror(const FakeNode& node, const std::string& more = {}) {
  node.write(
      mirrors_file,
      pulld_yaml("registryMirrors:\n  docker.io:\n    endpoints: [https://m.example]\n" + more));
}

// Returns the error of a setup that has to refuse and change nothing.
std::string refusal(FakeNode& node, const setup::SetupOptions& options = {}) {
  const auto before = node.snapshot();
  const Output output = node.setup(options);
  CHECK(output.status == 1);
  CHECK(node.snapshot() == before);
  return output.err;
}

TEST_CASE("mirrors become hosts.toml files, and go when they leave the config") {
  FakeNode node;
  want_mirrors(node);
  node.set_up();
  CHECK(node.read(hub_hosts) == header + R"(
[host."https://z.example/v2/hub"]
capabilities = ["pull", "resolve"]
override_path = true

[host."http://a.example:5000"]
capabilities = ["pull", "resolve"]
)");
  CHECK(node.read("/etc/containerd/certs.d/origin.example:8443/hosts.toml") ==
        header + R"(server = "https://m.example"
capabilities = ["pull", "resolve"]
ca = "/etc/ssl/mirror.pem"

[host]
)");

  node.remove(mirrors_file);
  node.set_up();
  CHECK_FALSE(node.has("/etc/containerd/certs.d"));
  CHECK(node.read(containerd_config) == "version = 2\n");
}

TEST_CASE("config_path goes where containerd will read it") {
  const std::string cri = cri_table;
  const std::string images = images_table;
  const std::string line = "config_path = \"/etc/containerd/certs.d\"" + mark;
  const std::string replaced = "# replaced by pullctl setup: ";
  using Case = std::tuple<std::string, std::string, std::string>;
  const auto [version, before, after] = GENERATE_COPY(
      Case{"1.6.20", "", "version = 2" + mark + cri + ".registry]" + mark + line},
      Case{"1.6.20", "root = '/a'", "root = '/a'\n[plugins.cri.registry]" + mark + line},
      Case{"1.7.20", "version = 2\n" + cri + ".registry]\n[debug]\n",
           "version = 2\n" + cri + ".registry]\n" + line + "[debug]\n"},
      Case{"1.7.20", "version = 2\n" + cri + ".registry]\n  config_path = ''\n",
           "version = 2\n" + cri + ".registry]\n" + replaced + "  config_path = ''\n" + line},
      Case{"1.7.20", "version = 2\n" + cri + ".registry]\nconfig_path = '/a:/b'\n",
           "version = 2\n" + cri + ".registry]\nconfig_path = '/a:/b'\n"},
      Case{
          "1.7.20", "version = 2\n" + cri + "]\nregistry.config_path = ''\n",
          "version = 2\n" + cri + "]\n" + replaced + "registry.config_path = ''\nregistry." + line},
      // An older table would replace this one, and its headers with it.
      Case{"2.1.4", "version = 2\n" + images + ".registry.headers]\nA = ['b']\n",
           "version = 2\n" + images + ".registry.headers]\nA = ['b']\n" + images + ".registry]" +
               mark + line},
      Case{"2.1.4", "version = 2\n" + cri + ".registry]\n",
           "version = 2\n" + cri + ".registry]\n" + line},
      Case{"2.2.0", "version = 3\n" + images + ".registry]\nconfig_path = '/a:/b'\n",
           "version = 3\n" + images + ".registry]\n" + replaced + "config_path = '/a:/b'\n" +
               "config_path = \"/a\"" + mark});
  FakeNode node;
  node.containerd_version = version;
  want_mirrors(node);
  node.write(containerd_config, before);
  const auto stock = node.snapshot();
  node.set_up();
  CHECK(node.read(containerd_config) == after);
  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("on containerd 1.x an import replaces the plugin's section, so it gets the edit") {
  FakeNode node;
  want_mirrors(node);
  const std::string main = R"(version = 2
imports = ["conf.d/*.toml"]
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"
)";
  node.write(containerd_config, main);
  node.write("/etc/containerd/conf.d/gpu.toml",
             "[plugins.\"io.containerd.grpc.v1.cri\"]\nenable_cdi = true\n");
  node.containerd_version = GENERATE("1.7.20", "2.0.0");
  node.set_up();
  CHECK(node.read(containerd_config) == main);
  CHECK((node.read("/etc/containerd/conf.d/gpu.toml").find("config_path") != std::string::npos) ==
        (node.containerd_version == "1.7.20"));
}

TEST_CASE("a mirror that cannot be put in force is refused, and the file is named") {
  const std::string cri = "version = 2\n" + cri_table;
  using Case = std::tuple<std::string, std::string, std::string>;
  const auto [flavour, path, text] = GENERATE_COPY(
      Case{"nodeadm", hub_hosts, "server = 'https://theirs.example'\n"},
      Case{"nodeadm", "/etc/containerd/certs.d/origin.example_8443_/hosts.toml", ""},
      Case{"nodeadm", default_folder + "/hosts.toml", "[host"},
      Case{"nodeadm", containerd_config, "version = 3\n"},
      Case{"kubeadm", containerd_config, cri + ".registry.mirrors.'docker.io']\nendpoint = []\n"},
      Case{"kubeadm", containerd_config, cri + ".registry.mirrors.x]\nendpoint = []\n"},
      Case{"kubeadm", containerd_config, cri + "]\nregistry = {headers = {}}\n"},
      Case{"kubeadm", "/etc/ssl/mirror.pem", "not PEM"},
      Case{"generic", "/etc/containers/registries.conf",
           "[[registry]]\nlocation = 'docker.io'\nblocked = true\n"});
  CAPTURE(flavour, text);
  FakeNode node{flavour};
  node.set_up({.restart_kubelet = true});
  want_mirrors(node);
  node.write(path, text);
  CHECK_THAT(refusal(node), contains(path));
  CHECK(std::ranges::count(findings(node), "mirrors") == 1);
  CHECK_THAT(node.doctor().out, contains(path));
}

TEST_CASE("someone else's file that has the mirror already is enough") {
  FakeNode node;
  node.write(containerd_config, with_hosts_folder);
  node.write(hub_hosts, "[host.'m.example/v2']\n");
  want_hub_mirror(node);
  node.set_up({.restart_kubelet = true});
  CHECK(node.read(hub_hosts) == "[host.'m.example/v2']\n");
  CHECK(findings(node).empty());
}

TEST_CASE("a mirror's CA has to exist") {
  FakeNode node;
  want_mirrors(node);
  node.remove("/etc/ssl/mirror.pem");
  CHECK_THAT(refusal(node), contains("/etc/ssl/mirror.pem"));
}

TEST_CASE("a mirror keeps all that _default gave, and follows it") {
  FakeNode node;
  node.write(containerd_config, with_hosts_folder);
  node.write(default_folder + "/hosts.toml", R"(ca = "site.pem"
client = [["/k/a.pem", "a.key"]]
header.Authorization = "hunter2"
[host."https://z.example"]
skip_verify = true
[host."https://m.example".header]
X-Site = ["a", "b"]
[host."http://a.example"]
)");
  want_hub_mirror(node);
  node.set_up({.restart_kubelet = true});
  CHECK(node.read(hub_hosts) ==
        header + R"(# It repeats what it hides in "/etc/containerd/certs.d/_default".
client = [["/k/a.pem", "/etc/containerd/certs.d/_default/a.key"]]
ca = "/etc/containerd/certs.d/_default/site.pem"
[header]
"Authorization" = "hunter2"

[host."https://m.example"]
capabilities = ["pull", "resolve"]
[host."https://m.example".header]
"X-Site" = ["a", "b"]

[host."https://z.example"]
skip_verify = true

[host."http://a.example"]
)");
  CHECK(findings(node).empty());
  CHECK_THAT(node.set_up(), contains("No file needs a change"));

  node.write(default_folder + "/hosts.toml", "[host.'https://later.example']\n");
  CHECK(findings(node) == Words{"mirrors"});
  want_hub_mirror(node, "    fallBackToOrigin: false\n");
  node.set_up();
  CHECK_THAT(node.read(hub_hosts), contains("server = \"https://later.example\"") &&
                                       contains("m.example") && !contains("z.example"));
  CHECK(findings(node).empty());
}

TEST_CASE("headers that a mirror repeats are not shown, and only root can read them") {
  FakeNode node;
  node.write(containerd_config, with_hosts_folder);
  node.write(default_folder + "/hosts.toml", "header.Authorization = 'hunter2'\n[host]\n");
  want_hub_mirror(node);
  CHECK_THAT(node.set_up({.dry_run = true}), contains("Authorization") && !contains("hunter2"));
  node.set_up();
  CHECK(node.snapshot().at(hub_hosts).starts_with("100600 "));
}

TEST_CASE("each start of the kubelet brings a mirror up to date with _default") {
  FakeNode node;
  node.write("/usr/bin/pullctl", "");
  node.write(containerd_config, with_hosts_folder);
  want_hub_mirror(node);
  node.set_up({.restart_kubelet = true});
  const bool is_edited = GENERATE(false, true);
  if (is_edited) node.append(hub_hosts, "skip_verify = true\n");
  node.write(default_folder + "/hosts.toml", "[host.'https://later.example']\n");
  node.set_up({.refresh = true});
  CHECK_THAT(node.read(hub_hosts), contains(is_edited ? "skip_verify" : "later.example"));
}

TEST_CASE("a mirror does not hide a registry's certificate files") {
  const std::string folder = GENERATE(as<std::string>{}, "/etc/containerd/certs.d/docker.io",
                                      "/etc/docker/certs.d/docker.io", default_folder);
  FakeNode node{"nodeadm"};
  for (const char* name : {"/ca.crt", "/node.cert", "/node.key"}) node.write(folder + name, "");
  want_hub_mirror(node);
  const auto stock = node.snapshot();
  node.set_up();
  CHECK_THAT(node.read(hub_hosts),
             contains("client = [[\"" + folder + "/node.cert\", \"" + folder + "/node.key\"]]\n" +
                      "ca = \"" + folder + "/ca.crt\"\n\n[host."));
  CHECK_THAT(node.set_up(), contains("No file needs a change"));
  node.undo();
  CHECK(node.snapshot() == stock);
}

TEST_CASE("an empty folder that keeps _default from a registry is not taken over") {
  FakeNode node;
  node.write(containerd_config, with_hosts_folder);
  node.write(default_folder + "/hosts.toml", "[host]\n");
  std::filesystem::create_directory(node.path("/etc/containerd/certs.d/docker.io"));
  want_hub_mirror(node);
  CHECK_THAT(refusal(node), contains("the empty folder /etc/containerd/certs.d/docker.io"));
}

TEST_CASE("files that containerd has never read stay unread, and those that it reads stay read") {
  const std::string theirs = "/etc/containerd/certs.d/quay.io/hosts.toml";
  const std::string elsewhere = "server = 'https://gone.example'\n[host]\n";
  FakeNode node;
  want_hub_mirror(node);
  SECTION("there before setup") {
    node.write(theirs, elsewhere);
    CHECK_THAT(node.set_up(), contains("does not read /etc/containerd/certs.d today"));
    CHECK_THAT(node.read(containerd_config), contains("\"/etc/containerd/pulld-certs.d\""));
    CHECK(node.has("/etc/containerd/pulld-certs.d/docker.io/hosts.toml"));
  }
  SECTION("added after it") {
    node.set_up();
    CHECK(node.has(hub_hosts));
    node.write(theirs, elsewhere);
  }
  CHECK_THAT(node.set_up(), contains("No file needs a change"));
}

TEST_CASE("beside the older registry tables, a mirror becomes one of them") {
  FakeNode node;
  const std::string theirs =
      "version = 2\n" + cri_table + ".registry.mirrors.'*']\nendpoint = ['https://all.example']\n";
  node.write(containerd_config, theirs);
  node.write("/etc/ssl/mirror.pem", certificate);
  want_hub_mirror(node, "    caFile: /etc/ssl/mirror.pem\n");
  node.set_up({.restart_kubelet = true, .restart_runtime = true});
  CHECK(node.read(containerd_config) ==
        theirs + cri_table + ".registry.configs.\"m.example\".tls]" + mark +
            "ca_file = \"/etc/ssl/mirror.pem\"" + mark + cri_table +
            ".registry.mirrors.\"docker.io\"]" + mark +
            R"(endpoint = ["https://m.example", "https://all.example"])" + mark);
  CHECK(findings(node).empty());
}

TEST_CASE(
    "older registry tables that arrive after setup are noticed, and a second run makes room") {
  FakeNode node;
  node.containerd_version = "2.0.6";
  node.write(containerd_config, "version = 3\nimports = ['/etc/containerd/conf.d/*.toml']\n");
  want_hub_mirror(node);
  node.set_up({.restart_kubelet = true, .restart_runtime = true});
  node.write("/etc/containerd/conf.d/site.toml",
             images_table + ".registry.mirrors.'a.example']\nendpoint = ['https://b.example']\n");
  CHECK_THAT(node.doctor().out, contains("containerd would not start"));
  node.set_up({.restart_runtime = true});
  CHECK_THAT(node.read(containerd_config), contains("m.example") && !contains("config_path"));
  CHECK(findings(node).empty());
}

TEST_CASE("containerd's program and file are those of its unit") {
  const std::string unit = "/etc/systemd/system/containerd.service";
  FakeNode node;
  want_hub_mirror(node);
  SECTION("behind env") {
    node.write(unit,
               "[Service]\nExecStart=/usr/bin/env A=/containerd /opt/containerd -c /c.toml\n");
    node.write("/c.toml", "version = 2\n");
    node.set_up();
    CHECK_THAT(node.read("/c.toml"), contains("config_path"));
    CHECK(node.read(containerd_config) == "version = 2\n");
  }
  SECTION("behind a script") {
    const std::string script = GENERATE("/opt/start.sh", "/opt/containerd");
    node.write(unit, "[Service]\nExecStart=" + script + '\n');
    node.write(script, "#!/bin/sh\nexec /usr/bin/containerd --config /c.toml\n");
    CHECK_THAT(refusal(node), contains(script));
    node.remove(mirrors_file);
    node.set_up();
    CHECK_THAT(node.doctor().out, contains("not checked: containerd's settings"));
  }
  SECTION("another containerd than the kubelet's") {
    node.append(containerd_config, "grpc.address = '/run/docker/containerd.sock'\n");
    CHECK_THAT(refusal(node), contains("is for the one at /run/docker/containerd.sock"));
  }
}

TEST_CASE("containerd is asked again after the writes, and no value is shown") {
  FakeNode node;
  const Tree tree{node.path("/"), node.path("/")};
  std::ostringstream unused;
  const setup::Environment environment{
      .out = unused, .err = unused, .run = [](const Words& command) -> setup::CommandResult {
        if (command.back() == "--version") return {0, "containerd x v2.1.4"};
        return {0, command.size() == 3 ? "root = '/secret'\n" : "root = '/a'\n"};
      }};
  const setup::Runtime runtime =
      setup::read_runtime(tree, setup::find_layout(tree, ""), environment);
  setup::Plan plan{.node = tree};
  plan.write(setup::Reader::runtime, containerd_config, node.read(containerd_config));
  CHECK_THROWS_WITH(setup::verify_runtime(tree, plan, runtime),
                    "containerd's settings are not those that setup planned: root");
}

TEST_CASE("a longer imagePullProgressTimeout is not cut short by the runtime's own") {
  const std::string timeout = GENERATE("15m", "0s");
  const auto [flavour, file] = GENERATE(table<std::string, std::string>(
      {{"kubeadm", containerd_config}, {"generic", "/etc/crio/crio.conf.d/99-pulld.conf"}}));
  FakeNode node{flavour};
  node.write("/etc/crio/crio.conf.d/10.conf", "[crio.image]\npull_progress_timeout = '5m'\n");
  node.set_up({.restart_kubelet = true});
  node.append("/etc/pulld/config.yaml", "imagePullProgressTimeout: " + timeout + '\n');
  CHECK(findings(node) == Words{"runtime-progress-timeout"});
  node.set_up({.restart_runtime = true});
  CHECK_THAT(node.read(file), contains("pull_progress_timeout = \"" + timeout + '"'));
  CHECK(findings(node).empty());
}

TEST_CASE("mirrors become a drop-in of CRI-O's registries.conf") {
  FakeNode node{"generic"};
  want_mirrors(node);
  node.set_up();
  CHECK(node.read("/etc/containers/registries.conf.d/50-pulld-mirrors.conf") == header + R"(
[[registry]]
prefix = "docker.io"
location = "docker.io"

[[registry.mirror]]
location = "z.example/hub"

[[registry.mirror]]
location = "a.example:5000"
insecure = true

[[registry]]
prefix = "origin.example:8443"
location = "m.example"
)");
  CHECK(node.read("/etc/containers/certs.d/m.example/pulld-origin.example:8443.crt") ==
        header + certificate);
  CHECK(setup::toml_quote("a\"\\\n\x1b") == R"("a\"\\\n\u001B")");
}

TEST_CASE("the shared download limit is offered, and lifted on request") {
  FakeNode node;
  node.containerd_version = "2.1.4";
  CHECK_THAT(node.set_up(), contains("--lift-download-limit raises that to 48"));
  CHECK(node.read(containerd_config) == "version = 2\n");
  node.set_up({.lift_download_limit = true});
  node.set_up();
  CHECK(node.read(containerd_config) ==
        "version = 2\n[plugins.\"io.containerd.transfer.v1.local\"]" + mark +
            "max_concurrent_downloads = 48" + mark);
}

TEST_CASE("a runtime without a shared limit is not changed") {
  const auto [flavour, version] = GENERATE(std::pair{"kubeadm", "2.0.5"}, std::pair{"generic", ""});
  FakeNode node{flavour};
  node.containerd_version = version;
  const std::string before = node.read(containerd_config);
  CHECK_THAT(node.set_up({.lift_download_limit = true}), contains("no shared download limit"));
  CHECK(node.read(containerd_config) == before);
}

TEST_CASE("a generated config.toml is never edited") {
  FakeNode node{"k3s"};
  node.containerd_version = "2.1.4-k3s1";
  const std::string folder = "/var/lib/rancher/k3s/agent/etc/containerd";
  want_mirrors(node);
  const bool imports = GENERATE(false, true);
  const std::string generated =
      std::string{"version = 3\n"} + (imports ? "imports = ['config-v3.toml.d/*.toml']\n" : "") +
      "plugins.'io.containerd.cri.v1.images'.registry.config_path = '" + folder + "/certs.d'\n";
  node.write(folder + "/config.toml", generated);
  const std::string said = node.set_up({.lift_download_limit = true});
  CHECK(node.read(folder + "/config.toml") == generated);
  CHECK(node.has(folder + "/certs.d/docker.io/hosts.toml"));
  CHECK(node.has(folder + "/config-v3.toml.d/00-pulld.toml") == imports);
  CHECK((said.find("Put max_concurrent_downloads = 48 under") == std::string::npos) == imports);
}

}  // namespace
}  // namespace pulld::test

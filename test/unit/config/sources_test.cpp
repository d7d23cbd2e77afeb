#include "pulld/base/limits.hpp"
#include "pulld/config/yaml.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "texts.hpp"

using namespace pulld;
using namespace pulld::config;
using namespace pulld::test;

namespace {

std::string replaced(const std::string& text, char old, const std::string& with) {
  std::string result;
  for (const char c : text) result += c == old ? with : std::string{c};
  return result;
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string result;
  for (const char c : ascii) result += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return result;
}

}  // namespace

TEST_CASE("a file as people save it gives the clean file's settings") {
  const auto file = GENERATE(&pulld_file, &kubelet_file);
  const std::string clean = file("serializeImagePulls: false\nregistryBurst: 16\n");
  const std::string other = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n";
  const std::vector<std::string> forms{
      "\xef\xbb\xbf" + clean,
      replaced(clean, '\n', "\r\n"),
      replaced(clean, '\n', "\r"),
      replaced(clean, '\n', "  # größe\n\n"),
      replaced(clean, ' ', "\t"),
      "\xff\xfe" + utf16(clean, false),
      "\xfe\xff" + utf16(clean, true),
      utf16(clean, false),
      utf16(clean, true),
      "%YAML 1.1\n---\n" + clean + "...\n---\n# nothing\n",
      other + "---\n" + clean + "---\n" + other + "registryBurst: 1\n",
      file("serializeImagePulls: no\nregistryBurst: '16'"),
      file("serializeImagePulls: \"False\"\nregistryBurst: 16.0"),
      file("'serializeImagePulls': OFF\nregistryBurst: 0x10"),
      file("serializeImagePulls: !!bool n\nregistryBurst: +1_6\nregistryPullQPS: ~"),
      file("<<: [{registryBurst: 16}, {registryBurst: 1, serializeImagePulls: true}]\n"
           "serializeImagePulls: false"),
  };
  Settings expected;
  expected.scheduling.max_parallel.reset();
  expected.scheduling.rate.burst = 16;
  for (const std::string& form : forms) {
    CAPTURE(form);
    CHECK(settings_of(form) == expected);
  }
}

TEST_CASE("JSON is read whether it is minified or indented with tabs") {
  const std::string json =
      R"({"apiVersion":"pulld.config\/v1","kind":"PulldConfiguration","registryBurst":3})";
  CHECK(settings_of(json).scheduling.rate.burst == 3);
  CHECK(settings_of(replaced(json, ',', ",\r\n\t")).scheduling.rate.burst == 3);
}

TEST_CASE("a file that could be misread gives a message that names the cause") {
  const auto file = GENERATE(&pulld_file, &kubelet_file);
  const std::vector<std::pair<std::string, std::string>> forms{
      {"", "a: the file is empty"},
      {"# later\n---\n", "a: the file is empty"},
      {"registryBurst=3", R"(must be a map of "key: value" lines)"},
      {"registryBurst: 3", R"(needs the line "kind: PulldConfiguration")"},
      {"apiVersion: v1\nkind: ConfigMap", R"(a:2: kind must be PulldConfiguration or Kubelet)"},
      {replaced(file(""), '1', "2"), "a:1: apiVersion: must be"},
      {replaced(file(""), 'C', "c"), "a:2: kind: must be"},
      {file("registryBurst: 3\nregistryBurst: 4"),
       "a:4: registryBurst: duplicate of the key on line 3"},
      {file("RegistryBurst: 3"), "did you mean registryBurst?"},
      {file("registry-burst: 3"), "did you mean registryBurst?"},
      {file("\u201cregistryBurst\u201d: 3"), "did you mean registryBurst?"},
      {file("logging:\n\tformat: json"), "a:4: YAML does not allow a tab here"},
      {file("registryBurst: \"3\nregistryPullQPS: 1"), "quoted scalar that starts on line 3"},
      {file("# gr\xf6\xdf"), "a:3: "},
      {file("# gr\xf6\xdf"), "save the file as plain text in UTF-8"},
      {file("---\nregistryBurst: 3"), "a:4: a second document after the one on line 1"},
      {file("---\n") + file("registryBurst: 3"), "a second document"},
      {file("pinnedImages: [*.example.com/*]"), "starts with * needs quotes"},
      {file("registryBurst: *three"), "the alias *three has no complete anchor"},
      {file("logging: &loop {level: *loop}"), "the alias *loop has no complete anchor"},
      {"```yaml\n" + file("```"), "a:1: column 1: not valid YAML or JSON: found character"},
      {file("registryBurst:\u00a0 3\nregistryPullQPS: 1"),
       "starts on line 3; the file has a no-break space"},
      {file("// gentle\nregistryBurst: 3"),
       "expected ':' while scanning a simple key that starts on line 3"},
      {file("registryBurst: !env BURST"), "the YAML tag !env is not supported"},
      {file("registryBurst: {{ burst }}"), "a:3: a key has to be text"},
  };
  for (const auto& form : forms) CHECK_THAT(problems_of(form.first), contains(form.second));
}

TEST_CASE("anchors share values") {
  const auto limits = settings_of(pulld_file(R"(
registryLimits:
  a.io: &gentle {registryPullQPS: 1, registryBurst: 2}
  b.io: *gentle
  c.io: {<<: *gentle, registryBurst: 3}
)"))
                          .scheduling.registries;
  CHECK(limits.at("b.io").rate == scheduler::RateLimit{1, 2});
  CHECK(limits.at("c.io").rate == scheduler::RateLimit{1, 3});
}

TEST_CASE("size, nesting and alias expansion have limits") {
  std::string padded = kubelet_file("#");
  padded.resize(limits::config_bytes, 'x');
  CHECK(problems_of(padded).empty());
  CHECK(problems_of(padded + 'x') == "a: over the limit of 1048576 bytes");

  const auto nested = [](std::size_t depth, const std::string& core = "") {
    return std::string(depth, '[') + core + std::string(depth, ']') + '\n';
  };
  CHECK(problems_of(kubelet_file("x: " + nested(63))).empty());
  CHECK(problems_of(kubelet_file("x: " + nested(64))) == "a:3: nested more than 64 levels deep");
  CHECK(problems_of(kubelet_file("x: &x " + nested(40) + "y: " + nested(40, "*x"))) ==
        "a:4: nested more than 64 levels deep");

  std::string doubling = "x: &x " + std::string(1000, 'x') + '\n';
  for (int i = 0; i < 40; ++i) doubling += "x: &x [*x, *x]\n";
  CHECK_THAT(problems_of(kubelet_file(doubling)), contains("with aliases expanded"));
}

TEST_CASE("quoted text reads back as it was") {
  for (const std::string text : {"", "plain", "null", "No", "1.0", "a: b #c", "*x", "- a",
                                 "end:", "\"\\", "a\nb\x1b", "\u0085\u2028\uffff größe"}) {
    const yaml::Parsed parsed = yaml::parse("key: " + yaml::quote(text), "a");
    REQUIRE(parsed.problems.empty());
    CHECK(parsed.documents.at(0).find("key")->kind == yaml::Node::Kind::scalar);
    CHECK(parsed.documents.at(0).text_of("key") == text);
  }
}

TEST_CASE("a KubeletConfiguration means what it means to the kubelet") {
  Settings expected;
  expected.scheduling.max_parallel = 4;
  expected.scheduling.rate = {20, 10};
  CHECK(settings_of(kubelet_file(R"(
containerRuntimeEndpoint: ""
imageServiceEndpoint: unix:///var/run/pulld/pulld.sock
logging: {format: json, verbosity: 4}
maxPods: 110
maxPods: 250
featureGates: {registryBurst: true}
maxParallelImagePulls: 4
registryPullQPS: 20
registryBurst: 0
)")) == expected);

  CHECK_THAT(problems_of(kubelet_file("registryPullQPS: 0.5")), contains("a whole number"));
  CHECK_THAT(problems_of(kubelet_file("serializeImagePulls: auto")), contains("knows no auto"));
  CHECK_THAT(problems_of(kubelet_file("imagePolicy: []")), contains("is no key of the kubelet"));
}

TEST_CASE("another proxy that the kubelet sends images to becomes pulld's upstream") {
  const std::string runtime = "containerRuntimeEndpoint: unix:///runtime.sock\n";
  const std::string chained = kubelet_file("imageServiceEndpoint: unix:///soci.sock\n" + runtime);
  CHECK(settings_of(kubelet_file(runtime)).runtime_socket == "/runtime.sock");
  CHECK(settings_of(chained).runtime_socket == "/soci.sock");
  CHECK(settings_of(parse_texts({chained, pulld_file(runtime)})).runtime_socket == "/runtime.sock");
  CHECK(settings_of(parse_texts({chained, pulld_file("listenEndpoint: /soci.sock")}))
            .runtime_socket == "/runtime.sock");
}

TEST_CASE("in a drop-in maps merge, lists replace and null removes") {
  const Settings merged = settings_of(parse_texts({every_key(), pulld_file(R"(
metricsBindAddress: null
maxParallelImagePulls:
logging: {level: null}
prePullImages: [alpine]
pinnedImages: null
registryLimits:
  docker.io: {registryBurst: 9, maxParallelImagePulls: null}
  quay.io: {registryPullQPS: 2}
registryMirrors: {"[fd00::1]:5000": null}
)")}));
  Settings expected = settings_of(every_key());
  expected.metrics_address = HostPort{"127.0.0.1", 10270};
  expected.scheduling.max_parallel = 16;
  expected.log_level = LogLevel::info;
  expected.pre_pull_images = {"alpine"};
  expected.pinned_images.clear();
  expected.scheduling.registries["docker.io"] = {.rate = {1.5, 9}};
  expected.scheduling.registries["quay.io"] = {.rate = {2, 10}};
  expected.registry_mirrors.clear();
  CHECK(merged == expected);
}

TEST_CASE("defaults apply once, after merging") {
  const Loaded loaded = parse_texts({kubelet_file(""), kubelet_file("maxParallelImagePulls: 3")});
  CHECK(settings_of(loaded).scheduling.max_parallel == 3);
}

TEST_CASE("flags beat files and are checked like keys") {
  const Settings settings =
      settings_of(parse_texts({every_key()}, {.serialize_image_pulls = "false",
                                              .max_parallel_image_pulls = "3",
                                              .registry_qps = "0",
                                              .registry_burst = "20",
                                              .container_runtime_endpoint = "unix:///flag.sock"}));
  CHECK_FALSE(settings.scheduling.adaptive);
  CHECK(settings.scheduling.max_parallel == 3);
  CHECK(settings.scheduling.rate == scheduler::RateLimit{0, 20});
  CHECK(settings.runtime_socket == "/flag.sock");

  CHECK(problems_of(parse_texts({}, {.registry_burst = ""})) ==
        R"(--registry-burst: must be a whole number, not "")");
  CHECK_THAT(problems_of(parse_texts({every_key()}, {.serialize_image_pulls = "true"})),
             contains("is true (--serialize-image-pulls)"));
}

TEST_CASE("drop-ins are read in the kubelet's order, and other files are not") {
  const TempDir dir;
  write_file(dir / "main", pulld_file("registryBurst: 1\nmaxSlowPulls: 1\nregistryPullQPS: 1"));
  write_file(dir / "d/10.conf", kubelet_file("registryBurst: 2\nregistryPullQPS: 2"));
  write_file(dir / "d/20/inner.json", pulld_file("registryBurst: 3\nregistryPullQPS: 3"));
  write_file(dir / "d/20-last.yaml", pulld_file("registryBurst: 4"));
  for (const char* ignored : {"30.yaml.bak", "30.yaml~", ".#30.yaml", ".git/a.conf", "README"}) {
    write_file(dir / "d" / ignored, "[");
  }
  const auto policy =
      settings_of(load({.file = dir / "main", .drop_in_dir = dir / "d"})).scheduling;
  CHECK(policy.max_slow == 1);
  CHECK(policy.rate == scheduler::RateLimit{3, 4});
  CHECK(settings_of(load({.drop_in_dir = dir / "absent"})) == Settings{});
}

TEST_CASE("what cannot be read is a problem") {
  const TempDir dir;
  CHECK_THAT(problems_of(load({.file = dir / "absent"})), contains("absent: cannot read: No such"));
  CHECK_THAT(problems_of(load({.file = "/dev/zero"})), contains("over the limit"));
  for (std::size_t i = 0; i < limits::config_drop_ins; ++i) {
    write_file(dir / (std::to_string(i) + ".conf"), pulld_file(""));
  }
  CHECK_THAT(problems_of(load({.drop_in_dir = dir / "0.conf"})), contains("Not a directory"));
  CHECK(load({.drop_in_dir = dir.path()}).settings);
  write_file(dir / "more.conf", pulld_file(""));
  CHECK_THAT(problems_of(load({.drop_in_dir = dir.path()})), contains("has over 256 drop-ins"));
}

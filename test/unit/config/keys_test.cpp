#include "pulld/config/duration.hpp"
#include "pulld/config/render.hpp"
#include "support/catch.hpp"
#include "texts.hpp"

using namespace pulld;
using namespace pulld::config;
using namespace pulld::test;
using namespace std::chrono_literals;

using Strings = std::vector<std::string>;

TEST_CASE("no file, and a file without keys, give the kubelet's defaults") {
  CHECK(settings_of(parse_texts({})) == Settings{});
  const scheduler::Policy policy = settings_of(pulld_file("")).scheduling;
  CHECK_FALSE(policy.adaptive);
  CHECK(policy.max_parallel == 1);
  CHECK(policy.rate == scheduler::RateLimit{5, 10});
}

TEST_CASE("every key reaches its setting") {
  Settings expected{
      .listen_socket = "/srv/front.sock",
      .runtime_socket = "/srv/back.sock",
      .metrics_address = HostPort{"::1", 9000},
      .scheduling = {.observe_only = true,
                     .adaptive = true,
                     .max_parallel = 7,
                     .rate = {0.25, 2},
                     .order = scheduler::PullOrder::arrival,
                     .progress_timeout = 90s,
                     .pull_timeout = 90min,
                     .slow_threshold = 250ms,
                     .max_slow = 0,
                     .reserve = {0.125, 20 * gibibyte},
                     .background_rate = 10'000'000},
      .progress_source = ProgressSource::none,
      .log_format = LogFormat::json,
      .log_level = LogLevel::debug,
      .pre_pull_images = {"busybox:1.37"},
      .pre_pull_for_all_pods = true,
  };
  expected.scheduling.registries["docker.io"] = {.rate = {1.5, 3}, .max_parallel = 2};
  expected.outage_fallback_images.push_back({"registry.example.com", "platform/*"});
  expected.pinned_images.push_back({"registry.k8s.io", "pause", "3.*"});
  expected.priority_rules.push_back({.priority = scheduler::Priority::background,
                                     .namespaces = {"batch-*", "no"},
                                     .images = {{"docker.io", "library/nginx"}},
                                     .labels = {{"tier", "010"}, {"empty", ""}},
                                     .annotations = {{"example.com/note", "größe \\ *"}},
                                     .static_pod = false});
  expected.image_policy.push_back({.name = "1",
                                   .mode = PolicyMode::audit,
                                   .namespaces = {"*"},
                                   .except_namespaces = {"kube-system"},
                                   .allow = {{"*.example.com", "*"}},
                                   .deny = {{"*", "*", "latest"}},
                                   .require_digest = true});
  expected.registry_mirrors["[fd00::1]:5000"] = {
      .endpoints = {"https://near.example/proxy", "http://10.0.0.2:5000"},
      .ca_file = R"(/etc/our "ca": #1.pem)",
      .fall_back_to_origin = false};
  CHECK(settings_of(every_key()) == expected);
}

TEST_CASE("the pool follows the kubelet's rules, and auto has a ceiling") {
  const auto [keys, adaptive, most] = GENERATE(table<std::string, bool, std::optional<int>>({
      {"serializeImagePulls: true", false, 1},
      {"serializeImagePulls: false", false, std::nullopt},
      {"maxParallelImagePulls: 1", false, 1},
      {"maxParallelImagePulls: 2", false, 2},
      {"serializeImagePulls: true\nmaxParallelImagePulls: 1", false, 1},
      {"serializeImagePulls: false\nmaxParallelImagePulls: 5", false, 5},
      {"serializeImagePulls: auto", true, 16},
      {"serializeImagePulls: Auto\nmaxParallelImagePulls: 1", true, 1},
  }));
  CAPTURE(keys);
  const Settings settings = settings_of(pulld_file(keys));
  CHECK(settings.scheduling.adaptive == adaptive);
  CHECK(settings.scheduling.max_parallel == most);
  CHECK(settings_of(render(settings)) == settings);
  CHECK(settings_of(render(settings, Keys::non_default)) == settings);
}

TEST_CASE("zero and the empty text have their own meanings") {
  const Settings settings = settings_of(pulld_file(R"(
registryPullQPS: 0
registryBurst: 0
imagePullProgressTimeout: 0
metricsBindAddress: ""
containerRuntimeEndpoint: ""
)"));
  CHECK(settings.scheduling.rate == scheduler::RateLimit{0, 10});
  CHECK(settings.scheduling.progress_timeout == 0s);
  CHECK_FALSE(settings.metrics_address);
  CHECK_FALSE(settings.runtime_socket);
  CHECK(settings_of(render(settings)) == settings);
  CHECK(settings_of(pulld_file("metricsBindAddress: :80")).metrics_address == HostPort{"", 80});
}

TEST_CASE("a bad value is one problem, with its file, line, key and cause") {
  const auto [keys, message] = GENERATE(table<std::string, std::string>({
      {"maxParallelImagePulls: 0", R"(a:3: maxParallelImagePulls: must be at least 1, not "0")"},
      {"serializeImagePulls: true\nmaxParallelImagePulls: 2",
       "a:4: maxParallelImagePulls: cannot be above 1 while serializeImagePulls is true (a:3)"},
      {"serializeImagePulls: maybe", "must be true, false or auto"},
      {"registryPullQPS: -1", "must be at least 0"},
      {"registryPullQPS: 0,5", "a number such as 5 or 0.5"},
      {"registryPullQPS: nan", "a number such as"},
      {"registryBurst: 0.5", "must be a whole number"},
      {"registryBurst: 3000000000", "at most 2147483647"},
      {"registryBurst: 010", "leading zero"},
      {"registryBurst: [1]", "not a list"},
      {"imagePullTimeout: 30", "a duration with units"},
      {"imagePullTimeout: 1d", "a duration with units"},
      {"imagePullTimeout: -1s", "between 0s and 87600h"},
      {"slowPullThreshold: 0s", "longer than 0s"},
      {"pullOrder: Random", "must be ShortestFirst or Arrival"},
      {"listenEndpoint: tcp://localhost:80", "a unix socket"},
      {"listenEndpoint: unix://run/pulld.sock", "a unix socket"},
      {"listenEndpoint: /" + std::string(107, 's'), "can have 107 bytes, not 108"},
      {R"(listenEndpoint: "/a\0b")", "control character"},
      {"containerRuntimeEndpoint: unix:///run/pulld/pulld.sock", "its own upstream"},
      {"metricsBindAddress: 10270", R"(":10270")"},
      {"metricsBindAddress: :65536", R"(":10270")"},
      {"logging: json", "a:3: logging: must be a map"},
      {"prePullImages: nginx", "must be a list"},
      {"prePullImages:\n- nginx\n- Nginx", "a:5: prePullImages[1]: must be an image"},
      {"pinnedImages:\n-", "pinnedImages[0]: is empty"},
      {"pinnedImages: [quay.io]", R"("quay.io" has no repository)"},
      {"registryLimits: {'https://quay.io': {}}", "must be a registry"},
      {"registryLimits: {registry: {}}", "must be a registry"},
      {"registryLimits:\n  docker.io: {}\n  index.docker.io: {}", "duplicate of the key on line 4"},
      {"registryMirrors: {quay.io: {caFile: /ca}}", "registryMirrors.quay.io: needs endpoints"},
      {"registryMirrors: {quay.io: {endpoints: [m.example]}}", "endpoints[0]: must be a URL"},
      {"registryMirrors: {quay.io: {endpoints: 'http://m'}}", "must be a list"},
      {"registryMirrors: {quay.io: {endpoints: ['http://m'], caFile: ca}}", "an absolute path"},
      {"priorityRules: [{namespaces: [a]}]", "priorityRules[0]: needs a priority"},
      {"priorityRules: [{priority: Normal, namespaces: ['a, b']}]", "must be a namespace"},
      {"priorityRules: [{priority: Critical, labels: {}}]", "could mean all or none"},
      {"priorityRules: [{priority: Critical, labels: {a: }}]", "needs a value"},
      {"priorityRules: [{priority: Normal, labels: {a: \u201cb\u201d}}]", "must be a label value"},
      {"imagePolicy:\n- name: a\n  allow:\n  # - nginx", "a:5: imagePolicy[0].allow: is empty"},
      {"imagePolicy: [{name: a}, {name: a}]", R"(an earlier rule is called "a")"},
      {"imagePolicy: [{name: a, requireDigest: 2}]", "must be true or false"},
  }));
  const Loaded loaded = parse_texts({pulld_file(keys)});
  CAPTURE(keys);
  CHECK_THAT(problems_of(loaded), contains(message));
  CHECK(loaded.problems.size() == 1);
  CHECK_FALSE(loaded.settings);
}

TEST_CASE("an unknown key is an error that suggests the nearest") {
  const auto [keys, message] = GENERATE(table<std::string, std::string>({
      {"serialiseImagePull: true",
       "a:3: serialiseImagePull: unknown key; did you mean serializeImagePulls?"},
      {"registryPullQps: 1", "letter case matters; did you mean registryPullQPS?"},
      {"maxParallel: 2", "did you mean maxParallelImagePulls?"},
      {"max-slow-pulls: null", "did you mean maxSlowPulls?"},
      {"pullOrder\u00a0: Arrival", "outside ASCII; did you mean pullOrder?"},
      {"imagePolicy: [{name: a, denny: [b]}]",
       "imagePolicy[0].denny: unknown key; did you mean deny?"},
      {"logging: {verbosity: 2}", "unknown key; expected format or level"},
  }));
  CHECK_THAT(problems_of(pulld_file(keys)), contains(message));
}

TEST_CASE("all problems are listed at once, by file and line") {
  const Loaded loaded = parse_texts({pulld_file("maxSlowPulls: x\nzzz: 1\nregistryBurst: -1"), "[",
                                     kubelet_file("registryBurst: x")},
                                    {.registry_qps = "fast"});
  Strings places;
  for (const Problem& p : loaded.problems) places.push_back(p.file + std::to_string(p.line));
  CHECK(places == Strings{"a3", "a4", "a5", "b2", "c3", "--registry-qps0"});
}

TEST_CASE("a problem shows no control character and no password") {
  CHECK_THAT(problems_of(pulld_file(R"("a\e[2J\nb": 1)")), contains(R"(a\x1b[2J\x0ab: unknown)"));
  CHECK(problems_of(pulld_file("registryMirrors: {a.io: {endpoints: ['https://me:pw@m.io']}}")) ==
        "a:3: registryMirrors.a.io.endpoints[0]: must not hold credentials or a query");
  for (const char* keys :
       {"prePullImages: ['me:se/same@a.io/app']", "pinnedImages: [me:same@a.io/*]",
        "registryLimits: {'me:sesame@a.io': {}}"}) {
    CHECK_THAT(problems_of(pulld_file(keys)), contains("[redacted]@a.io") && !contains("same"));
  }
  CHECK_THAT(problems_of(pulld_file("token: 'sesame' b")), contains("a:3") && !contains("same"));
}

TEST_CASE("rendered settings load back unchanged") {
  const Settings settings = settings_of(every_key());
  CHECK(settings_of(render(settings)) == settings);
  CHECK(settings_of(render(settings, Keys::non_default)) == settings);
  CHECK(settings_of(render(Settings{})) == Settings{});
  const std::string minimal = pulld_file("serializeImagePulls: auto\nregistryBurst: 4\n");
  CHECK(render(settings_of(minimal), Keys::non_default) == minimal);
}

TEST_CASE("a reload takes on everything but the sockets, the port and the progress source") {
  const Settings running;
  const Settings wanted = settings_of(every_key());
  CHECK(keys_needing_restart(running, wanted) == Strings{"listenEndpoint",
                                                         "containerRuntimeEndpoint",
                                                         "metricsBindAddress", "progressSource"});
  const Settings in_force = after_reload(running, wanted);
  CHECK(keys_needing_restart(running, in_force).empty());
  CHECK(in_force.listen_socket == running.listen_socket);
  CHECK(in_force.scheduling == wanted.scheduling);
}

TEST_CASE("durations are read as Go reads them") {
  CHECK(parse_duration("0") == 0s);
  CHECK(parse_duration("+1h2m3s4ms5us6ns") == 1h + 2min + 3s + 4ms + 5us + 6ns);
  CHECK(parse_duration("-1.5h3\u00b5s") == -(90min + 3us));
  CHECK(parse_duration(".5s1.s") == 1500ms);
  CHECK(parse_duration("0.3333333333333333333333h") == 20min - 1ns);
  CHECK(parse_duration("9223372036854775807ns") == Duration::max());
  for (const char* text :
       {"", "-", "5", "inf", "00", "s", ".s", "1d", "1H", "1 s", "1s ", "1e3s", "1s-1s",
        "9223372036854775808ns", "2562048h", "2562047h48m", "99999999999999999999s"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_duration(text));
  }
}

TEST_CASE("durations are written exactly and briefly") {
  CHECK(format_duration(0s) == "0s");
  CHECK(format_duration(5min) == "5m");
  CHECK(format_duration(1h + 1s + 5ms) == "1h1.005s");
  CHECK(format_duration(-1500us) == "-1.5ms");
  CHECK(format_duration(7ns) == "7ns");
}

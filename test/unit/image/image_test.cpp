#include "pulld/base/limits.hpp"
#include "pulld/image/manifest.hpp"
#include "pulld/image/pattern.hpp"
#include "pulld/image/reference.hpp"
#include "support/catch.hpp"

using namespace pulld;
using namespace pulld::image;

namespace {

std::string digest(char digit) {
  return "sha256:" + std::string(64, digit);
}

std::string name_of(const std::string& text) {
  return parse_reference(text).value_or(Reference{.name = "invalid"}).name;
}

bool matches(const std::string& pattern, const std::string& image) {
  return std::get<Pattern>(parse_pattern(pattern)).matches(parse_reference(image).value());
}

bool may_match(const std::string& pattern, const std::string& image) {
  return std::get<Pattern>(parse_pattern(pattern)).may_match(parse_reference(image).value());
}

std::string layer(char digit, const std::string& size) {
  return R"({"digest":")" + digest(digit) + R"(","size":)" + size + "}";
}

std::string manifest(const std::string& layers, const std::string& extra = "") {
  return R"({"schemaVersion":2,"config":)" + layer('c', "7") + R"(,"layers":[)" + layers + "]" +
         extra + "}";
}

}  // namespace

TEST_CASE("references are completed as containerd completes them") {
  const auto [written, name] = GENERATE(table<std::string, std::string>({
      {"nginx", "docker.io/library/nginx:latest"},
      {"bitnami/redis:7.4", "docker.io/bitnami/redis:7.4"},
      {"index.docker.io/nginx:1", "docker.io/library/nginx:1"},
      {"registry-1.docker.io/nginx", "registry-1.docker.io/nginx:latest"},
      {"localhost/app", "localhost/app:latest"},
      {"host:5000", "docker.io/library/host:5000"},
      {"host:5000/a/b/c:_V1.0-rc", "host:5000/a/b/c:_V1.0-rc"},
      {"Registry/app", "Registry/app:latest"},
      {"[fd00::1]:5000/app", "[fd00::1]:5000/app:latest"},
      {"quay.io/a.b_c__d---e", "quay.io/a.b_c__d---e:latest"},
      {"nginx:1.27@" + digest('a'), "docker.io/library/nginx@" + digest('a')},
  }));
  CHECK(name_of(written) == name);
}

TEST_CASE("a reference has one spelling of its registry, and a tag or a digest") {
  CHECK(parse_reference("Quay.IO:443/team/app:v2") ==
        Reference{"quay.io:443", "team/app", "v2", "", "Quay.IO:443/team/app:v2"});
  const Reference pinned = parse_reference("app:v2@" + digest('a')).value();
  CHECK(pinned.tag.empty());
  CHECK(pinned.digest == digest('a'));
  CHECK(normalise_registry("Index.Docker.io") == "docker.io");
  CHECK_FALSE(normalise_registry("https://quay.io"));
}

TEST_CASE("what is outside the grammar is no reference") {
  for (const char* text : {"",
                           "Nginx",
                           "quay.io/App",
                           "nginx:",
                           "nginx:-a",
                           "nginx@",
                           "nginx@sha256:abc",
                           "a//b",
                           "/a",
                           "a/",
                           "a..b",
                           "a___b",
                           "a_-b",
                           "-a",
                           "a-",
                           "-host.io/a",
                           "host-.io/a",
                           "host.io./a",
                           "host.io:/a",
                           "host.io:x/a",
                           "https://quay.io/a",
                           "nginx ",
                           "nginx\n",
                           "[fe80::1%eth0]/a",
                           "[]/a",
                           "me@quay.io/a"}) {
    CAPTURE(text);
    CHECK(name_of(text) == "invalid");
  }
  CHECK(name_of(std::string(64, 'a')) == "invalid");
  CHECK(name_of("a@" + digest('A')) == "invalid");
  CHECK(name_of("a:" + std::string(128, 't')) != "invalid");
  CHECK(name_of("a:" + std::string(129, 't')) == "invalid");
  CHECK(name_of("quay.io/" + std::string(255, 'p')) != "invalid");
  CHECK(name_of("quay.io/" + std::string(256, 'p')) == "invalid");
}

TEST_CASE("a glob's star is any run of characters") {
  CHECK(glob_matches("team-*", "team-"));
  CHECK(glob_matches("*", ""));
  CHECK(glob_matches("a*b*c", "a-c-b-b-c"));
  CHECK_FALSE(glob_matches("team", "team-a"));
  CHECK_FALSE(glob_matches("ab*ba", "aba"));
  CHECK_FALSE(glob_matches("*ab*b", "ab"));

  std::string backtracking_trap;
  for (int i = 0; i < 100; ++i) backtracking_trap += "*a";
  CHECK_FALSE(glob_matches(backtracking_trap + "*b", std::string(100'000, 'a')));
}

TEST_CASE("patterns match what people expect") {
  const auto [pattern, image, expected] = GENERATE(table<std::string, std::string, bool>({
      {"nginx", "index.docker.io/library/nginx:1.27", true},
      {"nginx", "nginx@" + digest('a'), true},
      {"nginx", "quay.io/nginx", false},
      {"nginx*", "nginx-fans/app", false},
      {"docker.io/library/*", "nginx", true},
      {"docker.io/library/*", "bitnami/redis", false},
      {"docker.io/*", "bitnami/redis", true},
      {"quay.io/team/*", "QUAY.io/team/a/b", true},
      {"quay.io/team/*", "quay.io/teammate/a", false},
      {"quay.io/*", "quay.io:8443/a", false},
      {"*", "[::1]:5000/a/b", true},
      {"*/nginx", "nginx", true},
      {"*/nginx", "quay.io/nginx", true},
      {"*/nginx", "quay.io/library/nginx", false},
      {"*:latest", "quay.io/a", true},
      {"nginx:1.*", "nginx:1.27", true},
      {"nginx:1.*", "nginx:2.0", false},
      {"nginx:*", "nginx:1.27@" + digest('a'), false},
      {"nginx@" + digest('a'), "nginx:1@" + digest('a'), true},
      {"nginx@" + digest('a'), "nginx@" + digest('b'), false},
  }));
  CAPTURE(pattern, image);
  CHECK(matches(pattern, image) == expected);
}

TEST_CASE("no star reaches across the end of the host") {
  CHECK(matches("*.example.com/*", "eu.cache.example.com/app"));
  CHECK_FALSE(matches("*.example.com/*", "other.io/x.example.com/app"));
  CHECK_FALSE(matches("*.example.com/*", "x.example.com.other.io/app"));
  CHECK(matches("team-*/app", "team-a/app"));
  CHECK_FALSE(matches("team-*/app", "team-a.other.io/app"));
}

TEST_CASE("a star in a host grants nothing to another owner") {
  const auto [pattern, image, expected] = GENERATE(table<std::string, std::string, bool>({
      {"10.0.0.*/*", "10.0.0.7/app", true},
      {"10.0.0.*/*", "10.0.0.7:5000/app", true},
      {"10.*/*", "10.1.2.3/app", true},
      {"10.0.*.*:5000/*", "10.0.1.2:5000/app", true},
      {"10.0.*.*:5000/*", "10.0.1.2:5001/app", false},
      {"10.0.0.*/*", "10.0.0.other.example/app", false},
      {"10.0.0.*/*", "10.0.0.xyz/app", false},
      {"10.0.0.*/*", "10.0.0.7.8/app", false},
      {"10.0.0.*/*", "10.0.0.999/app", false},
      {"1*.0.0.1/*", "1a.0.0.1/app", false},
      {"[fd00::*]/*", "[fd00::1:2]/app", true},
      {"corp.example*/*", "corp.example:5000/app", true},
      {"corp.example*/*", "corp.example.other.io/app", false},
      {"corp.example:*/*", "corp.example:5000/app", true},
      {"registry.*/*", "registry.other.example/app", false},
      {"*.ecr.*.cloud.example/*", "1.dkr.ecr.eu-1.cloud.example/app", true},
      {"*.ecr.*.cloud.example/*", "1.ecr.bucket.storage.cloud.example/app", false},
      {"*-docker.example/*", "a.eu-docker.example/app", true},
      {"*.example.com/*", "example.com/app", false},
  }));
  CAPTURE(pattern, image);
  CHECK(matches(pattern, image) == expected);
}

TEST_CASE("another spelling of a registry is restricted like it, and granted nothing") {
  const auto [pattern, image] = GENERATE(table<std::string, std::string>({
      {"docker.io/*", "registry-1.docker.io/library/nginx"},
      {"docker.io/*", "Registry.Hub.Docker.com:443/library/nginx"},
      {"docker.io/*", "index.docker.io:443/library/nginx"},
      {"registry-1.docker.io/nginx", "nginx"},
      {"nginx", "DOCKER.IO/nginx"},
      {"*/nginx", "docker.io:443/library/nginx"},
      {"bad.example/*", "bad.example:00443/app"},
      {"bad.example/*", "bad.example:80/app"},
      {"bad.example:443/*", "bad.example/app"},
      {"bad.example:5000/*", "bad.example:05000/app"},
      {"*.bad.example/*", "a.bad.example:443/app"},
      {"bad.*/*", "bad.co.example/app"},
      {"10.0.0.7/*", "10.7/app"},
      {"10.0.0.7/*", "0xA.0.0.7/app"},
      {"10.0.0.7/*", "012.0.0.7/app"},
      {"10.0.0.7/*", "010.000.000.007/app"},
      {"10.0.0.*/*", "167772167:5000/app"},
      {"10.0.0.*/*", "[::ffff:a00:7]/app"},
      {"[fd00::1]:5000/*", "[FD00:0:0:0:0:0:0:0001]:5000/app"},
      {"[fd00:0::1]/*", "[fd00::1]/app"},
      {"localhost:5000/*", "127.1:5000/app"},
      {"127.0.0.1:5000/*", "[0::1]:5000/app"},
  }));
  CAPTURE(pattern, image);
  CHECK(may_match(pattern, image));
  CHECK_FALSE(matches(pattern, image));
}

TEST_CASE("a restriction does not spread to other registries") {
  const auto [pattern, image] = GENERATE(table<std::string, std::string>({
      {"docker.io/*", "docker.io.example/app"},
      {"nginx", "registry-1.docker.io/team/nginx"},
      {"bad.example/*", "bad.example:5000/app"},
      {"bad.example/*", "bad.example:4430/app"},
      {"bad.example:80/*", "bad.example/app"},
      {"*:*/*", "quay.io/app"},
      {"*:443/*", "quay.io:5000/app"},
      {"10.0.0.7/*", "10.0.0.70/app"},
      {"localhost:5000/*", "127.0.0.1:5001/app"},
  }));
  CAPTURE(pattern, image);
  CHECK_FALSE(may_match(pattern, image));
}

TEST_CASE("a pattern that would not do what it seems to is refused, with the fix") {
  const auto [pattern, reason] = GENERATE(table<std::string, std::string>({
      {"quay.io", "add /*"},
      {"*.example.com", "add /*"},
      {"localhost:5000", "add /*"},
      {"*miner*", "put */ in front"},
      {"https://quay.io/*", "leave out the scheme"},
      {"quay.io/**", "single *"},
      {"quay.io/", "invalid repository"},
      {"Bitnami/redis", "lower case"},
      {"quay.io/ap?", "invalid repository"},
      {"qu ay.io/app", "invalid registry"},
      {"nginx:", "invalid tag"},
      {"nginx@sha256:*", "invalid digest"},
  }));
  CHECK_THAT(std::get<PatternError>(parse_pattern(pattern)).reason, test::contains(reason));
}

TEST_CASE("a manifest gives its config and layers, and nothing from look-alike fields") {
  const std::string annotated = R"({"size":30,"annotations":{"size":1,"digest":"x"},"urls":["u"],)"
                                R"("digest":")" +
                                digest('2') + R"("})";
  const std::string subject = R"(,"subject":)" + layer('f', "9");
  CHECK(parse_manifest(manifest(layer('1', "5000000000") + ',' + annotated, subject)) ==
        Manifest{digest('c'), {{digest('1'), 5'000'000'000}, {digest('2'), 30}}});
  CHECK(parse_manifest(manifest("")) == Manifest{digest('c'), {}});
}

TEST_CASE("an index, an image config and garbage are no manifest") {
  const std::string text = GENERATE(values<std::string>({
      "",
      "\x1f\x8b\x08",
      "[" + manifest("") + "]",
      R"({"schemaVersion":2,"manifests":[)" + layer('1', "5") + "]}",
      R"({"config":{"Cmd":["sh"]},"rootfs":{"type":"layers","diff_ids":[]}})",
      manifest("", R"(,"manifests":[])"),
      manifest("", R"(,"layers":[])"),
      manifest("") + "x",
      manifest("7"),
      manifest(R"({"size":5})"),
      manifest(layer('z', "5")),
      manifest(layer('1', "-5")),
      manifest(layer('1', "5.5")),
      manifest(layer('1', R"("5")")),
      manifest(layer('1', "18446744073709551615")),
  }));
  CAPTURE(text);
  CHECK_FALSE(parse_manifest(text));
}

TEST_CASE("a manifest is read up to each limit and not past it") {
  const bool past = GENERATE(false, true);
  const std::size_t extra = past ? 1 : 0;
  CAPTURE(past);

  std::string padded = manifest("");
  padded.resize(limits::manifest_bytes + extra, ' ');
  CHECK(parse_manifest(padded).has_value() != past);

  const std::size_t depth = limits::manifest_nesting - 1 + extra;
  const std::string nested = R"(,"x":)" + std::string(depth, '[') + std::string(depth, ']');
  CHECK(parse_manifest(manifest("", nested)).has_value() != past);

  std::string layers = layer('1', "1");
  for (std::size_t i = 1; i < limits::manifest_layers + extra; ++i) layers += ',' + layer('1', "1");
  CHECK(parse_manifest(manifest(layers)).has_value() != past);

  const std::string huge =
      layer('1', std::to_string(limits::image_bytes)) + ',' + layer('2', std::to_string(extra));
  CHECK(parse_manifest(manifest(huge)).has_value() != past);
}

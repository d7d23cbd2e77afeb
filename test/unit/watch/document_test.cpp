#include "watch/document.hpp"

#include "pulld/base/limits.hpp"
#include "support/catch.hpp"
#include "watch/backoff.hpp"

namespace pulld::watch {
namespace {

using namespace std::chrono_literals;
using test::contains;

TEST_CASE("a filter keeps only the paths that it wants") {
  const Json json =
      parse_json(R"({"a":[{"b":1,"c":{"b":2}},{"c":[3]},{"b":"x"}],"c":4,"d":null})",
                 [](std::string_view path) { return path == "a" || path == "a.b" || path == "d"; });
  CHECK(json.problem.empty());
  CHECK(to_json(json.root) == R"({"a":[{"b":1},{},{"b":"x"}],"d":null})");
}

TEST_CASE("broken JSON gives what came before the fault, and a problem that quotes nothing") {
  const Json json = parse_json(R"({"uid":"u","password":"hunter2)");
  CHECK(json.root.text_of("uid") == "u");
  CHECK_THAT(json.problem, contains("not valid JSON") && !contains("hunter2"));
}

TEST_CASE("the limits on JSON count only what is kept") {
  const auto nested = [](std::size_t n) { return std::string(n, '[') + std::string(n, ']'); };
  CHECK(parse_json(nested(limits::json_nesting)).problem.empty());
  CHECK_THAT(parse_json(nested(limits::json_nesting + 1)).problem, contains("nested"));

  std::string many = "[0";
  for (std::size_t i = 2; i < limits::json_values; ++i) many += ",0";
  CHECK(parse_json(many + "]").problem.empty());
  CHECK_THAT(parse_json(many + ",0]").problem, contains("values"));

  const std::string both = R"({"a":)" + nested(10'000) + R"(,"b":)" + many + ",0,0]}";
  CHECK(parse_json(both, [](std::string_view) { return false; }).problem.empty());
}

TEST_CASE("a JSON string is escaped and valid") {
  CHECK(json_string("a\"\n\xff") == "\"a\\\"\\n\xef\xbf\xbd\"");
}

TEST_CASE("a YAML problem has the line, and none of the file's text") {
  const auto parsed = parse_yaml("a: 1\ntoken: *hunter2\n", "file");
  REQUIRE_FALSE(parsed);
  CHECK(parsed.problem() == "file:2: not valid YAML or JSON");
}

TEST_CASE("back-off doubles up to its cap, with jitter") {
  Backoff backoff{1s, 4s};
  for (const Duration most : {1s, 2s, 4s, 4s}) {
    const Duration delay = backoff.next();
    CHECK((delay >= most / 2 && delay <= most));
  }
  const Duration one = backoff.next();
  CHECK(backoff.next() != one);
  backoff.reset();
  CHECK(backoff.next() <= 1s);
}

}  // namespace
}  // namespace pulld::watch

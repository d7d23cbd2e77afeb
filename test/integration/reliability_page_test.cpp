#include <regex>
#include <set>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace pulld::test {
namespace {

std::set<std::string> first_groups(const std::string& text, const std::regex& pattern) {
  return {std::sregex_token_iterator{text.begin(), text.end(), pattern, 1}, {}};
}

TEST_CASE("every test that docs/reliability.md names exists") {
  const std::regex test_case{R"re(TEST_CASE(?:_METHOD\(\s*\w+,|\()\s*"([^"]+)")re"};
  std::set<std::string> tests;
  for (const auto& file : std::filesystem::recursive_directory_iterator{source_dir() / "test"}) {
    if (file.path().string().ends_with("_test.cpp")) {
      tests.merge(first_groups(read_file(file.path()), test_case));
    }
  }

  const auto named =
      first_groups(read_file(source_dir() / "docs/reliability.md"), std::regex{R"re("([^"]+)")re"});
  REQUIRE_FALSE(named.empty());
  for (const std::string& name : named) {
    CAPTURE(name);
    CHECK(tests.contains(name));
  }
}

}  // namespace
}  // namespace pulld::test

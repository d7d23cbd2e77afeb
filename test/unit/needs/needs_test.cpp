#include "support/needs.hpp"

#include <cstdlib>

#include "support/catch.hpp"
#include "support/process.hpp"

namespace pulld::test {
namespace {

// The case runs this same program under ctest, where it plays a test that lacks a tool.
TEST_CASE("ctest shows a test that was left out as skipped, unless another one failed") {
  if (const char* others = std::getenv("PULLD_OTHER_TESTS")) {
    REQUIRE_FALSE(have({"no-such-tool"}, "an example"));
    REQUIRE(std::string{others} == "pass");
    return left_out();
  }
  const TempDir dir;
  write_file(dir / "CTestTestfile.cmake",
             read_file(build_dir() / "test/unit/needs/CTestTestfile.cmake"));
  const auto report = [&dir](const char* others) {
    return run({.argv = {"ctest", "--test-dir", dir.path()},
                .env = {{"PULLD_OTHER_TESTS", others}, {"CI", std::nullopt}}})
        .out;
  };
  CHECK_THAT(report("pass"), contains("***Skipped"));
  CHECK_THAT(report("fail"), contains("***Failed"));
}

}  // namespace
}  // namespace pulld::test

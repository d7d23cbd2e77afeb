#include "support/catch.hpp"
#include "texts.hpp"

namespace pulld::test {
namespace {

const std::string two_images = pulld_file("prePullImages:\n- a.io/app:1\n- miner\n");

TEST_CASE("a pre-pull that the policy refuses is named with its place, and the files still load") {
  const config::Loaded loaded =
      parse_texts({two_images, pulld_file("imagePolicy: [{name: own, allow: [a.io/*]}]")});
  CHECK(settings_of(loaded).pre_pull_images.size() == 2);
  REQUIRE(loaded.refused_pre_pulls.size() == 1);
  CHECK_THAT(describe(loaded.refused_pre_pulls[0]),
             contains("a:5: prePullImages[1]: ") && contains("\"own\"") &&
                 contains("library/miner:latest is not on the allow list"));
}

TEST_CASE("only an enforcing rule that covers callers without a namespace refuses a pre-pull") {
  const auto [keys, refused] = GENERATE(table<std::string, std::size_t>({
      {"imagePolicy: [{name: r, requireDigest: true}]", 2},
      {"imagePolicy: [{name: r, deny: [miner], exceptNamespaces: [shop]}]", 1},
      {"imagePolicy: [{name: r, deny: [miner], namespaces: [shop]}]", 0},
      {"imagePolicy: [{name: r, deny: [miner], mode: Audit}]", 0},
      {"imagePolicy: [{name: r, deny: [miner]}]\nprePullImages: [a.io/other]", 0},
      {"imagePolicy: [{name: r, deny: [miner]}]\nprePullImages: null", 0},
  }));
  CAPTURE(keys);
  const config::Loaded loaded = parse_texts({two_images, pulld_file(keys)});
  CHECK(problems_of(loaded).empty());
  CHECK(loaded.refused_pre_pulls.size() == refused);
}

}  // namespace
}  // namespace pulld::test

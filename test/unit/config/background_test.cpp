#include "pulld/config/render.hpp"
#include "pulld/config/rules.hpp"
#include "support/catch.hpp"
#include "texts.hpp"

namespace pulld::config {
namespace {

using scheduler::DiskReserve;
using test::contains;
using test::kubelet_file;
using test::problems_of;
using test::pulld_file;
using test::settings_of;

TEST_CASE("a bandwidth is in bytes a second, as people write that") {
  const auto [text, rate] = GENERATE(table<std::string, Bytes>({{"10M", 10'000'000},
                                                                {"10 MB/s", 10'000'000},
                                                                {"1.5Mi", 1'572'864},
                                                                {"500KiB", 512'000},
                                                                {"2e7", 20'000'000},
                                                                {"12345", 12'345},
                                                                {"0", 0}}));
  CAPTURE(text);
  const Settings settings = settings_of(pulld_file("backgroundBandwidth: " + text));
  CHECK(settings.scheduling.background_rate == rate);
  CHECK(settings_of(render(settings)) == settings);
}

TEST_CASE("a bandwidth or a reserve that could be misread is refused") {
  for (const char* text : {"100", "0.4", "10m", "100Mbit", "10Mbps", "10Mb", "-1M", "1e99"}) {
    CHECK_THAT(problems_of(pulld_file(std::string{"backgroundBandwidth: "} + text)),
               contains("bytes a second"));
  }
  for (const char* text : {"15", "0.15", "101%", "lots", "[15%, 5x]"}) {
    CHECK_THAT(problems_of(pulld_file(std::string{"backgroundDiskReserve: "} + text)),
               contains("such as 15% or 20Gi"));
  }
}

TEST_CASE("the reserve follows the kubelet's highest threshold, unless it is given") {
  const auto reserve_of = [](const std::vector<std::string>& files) {
    const Settings settings = settings_of(test::parse_texts(files));
    CHECK(settings_of(render(settings)) == settings);
    return settings.scheduling.reserve;
  };
  const std::string kubelet = kubelet_file(R"(imageGCHighThresholdPercent: 70
evictionHard: {memory.available: 90Gi, nodefs.available: 100%, imagefs.available: 5Gi}
evictionSoft: {nodefs.available: 25%, imagefs.available: nonsense}
)");
  CHECK(reserve_of({kubelet_file("imageGCHighThresholdPercent: 95")}) == DiskReserve{});
  CHECK(reserve_of({kubelet}) == DiskReserve{0.3, 5 * gibibyte});
  CHECK(reserve_of({kubelet, pulld_file("backgroundDiskReserve: 0")}) == DiskReserve{0, 0});
}

TEST_CASE("a short name of unknown registry breaks only the rules that list images") {
  const Settings settings = settings_of(pulld_file(R"(imagePolicy:
  - {name: listed, namespaces: [prod], deny: ["evil.test/*"]}
  - {name: pinned, namespaces: [test], requireDigest: true}
)"));
  const auto rule_in = [&settings](const char* pod_namespace) {
    const auto violation =
        check_unresolved(settings, pod_namespace, image::parse_reference("app").value());
    return violation ? violation->rule : "";
  };
  CHECK(rule_in("prod") == "listed");
  CHECK(rule_in("test") == "pinned");
  CHECK(rule_in("dev").empty());
}

}  // namespace
}  // namespace pulld::config

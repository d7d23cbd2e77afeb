// outageFallbackImages, against the errors that containerd really gives.

#include "e2e/containerd/rig.hpp"

namespace pulld::test {
namespace {

TEST_CASE("a listed image answers from the node while its registry is down, and only then") {
  if (!have_node("a registry outage")) return left_out();
  Rig rig{unlimited + "outageFallbackImages: ['*/listed*']\n"};
  for (const char* name : {"listed", "other", "listed-but-absent"}) {
    rig.registry.add(sized_image(name, megabyte));
  }
  for (const char* name : {"listed", "other"}) rig.check_pulled(rig.pull(name), name);

  for (const int status : {401, 403, 404, 429}) {
    CAPTURE(status);
    rig.registry.refuse("listed", Step::manifest, {status});
    CHECK_FALSE(rig.pull("listed").wait().ok());
  }
  CHECK(rig.pulld.metric("pulld_outage_fallbacks_total") == 0);

  for (const char* name : {"listed", "other", "listed-but-absent"}) {
    rig.registry.refuse(name, Step::manifest, {503});
  }
  const Call other = rig.pull("other");
  const Call absent = rig.pull("listed-but-absent");
  rig.check_pulled(rig.pull("listed"), "listed");
  CHECK_THAT(other.wait().error, contains("503"));
  CHECK_THAT(absent.wait().error, contains("503"));

  CHECK(rig.pulld.metric("pulld_outage_fallbacks_total") == 1);
  rig.pulld.wait_for_log("registry is down, so the image on the node is used");
  CHECK_THAT(run(rig.pulld.ctl({"history"})).out, contains("the image on the node was used"));
  CHECK_THAT(run(rig.pulld.ctl({"history", "-o", "json"})).out,
             contains(R"("outageFallback": true)"));
}

TEST_CASE("a mirror that is down does not hide the origin's refusal") {
  if (!have_node("a registry outage")) return left_out();
  Rig rig{unlimited + "outageFallbackImages: ['*/app']\n"};
  rig.registry.add(sized_image("app", megabyte));
  rig.check_pulled(rig.pull("app"), "app");

  Registry mirror;
  mirror.add(sized_image("app", megabyte, Fault::unavailable));
  const std::string host = GENERATE(false, true) ? mirror.host() : "127.0.0.1:1";
  write_file(rig.node.hosts_dir() / rig.registry.host() / "hosts.toml",
             "server = 'http://" + rig.registry.host() + "'\n[host.'http://" + host + "']\n");
  rig.registry.refuse("app", Step::manifest, {403});
  CHECK_FALSE(rig.pull("app").wait().ok());
}

TEST_CASE("a silence is no outage, as it may hide a refusal") {
  if (!have_node("a registry outage")) return left_out();
  Rig rig{unlimited + "outageFallbackImages: ['*/app']\nimagePullProgressTimeout: 2s\n"};
  rig.registry.add(sized_image("app", megabyte));
  rig.check_pulled(rig.pull("app"), "app");

  rig.registry.set_fault("app", Fault::mute);
  CHECK_THAT(rig.pull("app").wait().error, contains("no progress"));
}

}  // namespace
}  // namespace pulld::test

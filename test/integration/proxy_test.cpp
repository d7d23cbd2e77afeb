// An image proxy, such as SOCI's or stargz's, between pulld and the runtime.

#include "integration/rig.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

TEST_CASE("a proxy that restarts gets the pull again, with the credentials that it forgot") {
  Rig rig;
  const Call call = rig.pulld.client().pull({.image = "app", .username = "me", .password = "word"});
  const std::string request = rig.runtime.await_pull("app")->request;

  rig.runtime.stop();
  rig.runtime.start();
  const RuntimeCallPtr again = rig.runtime.await_pull("app", 2);
  CHECK(again->request == request);
  again->succeed();
  CHECK(call.wait() == pulled("app"));
}

TEST_CASE("a proxy that has lost the runtime behind it is waited for, and is no outage") {
  Rig rig{serial + "outageFallbackImages: [app]\n"};
  const Reply lost =
      failure(Code::unavailable,
              GENERATE("error reading from server: EOF",
                       R"(connection error: desc = "transport: Error while dialing: dial unix )"
                       R"(/run/containerd/containerd.sock: connect: connection refused")"));
  const Call call = rig.pull("app");
  rig.runtime.always(image_method("ImageFsInfo"), lost);
  rig.runtime.await_pull("app")->answer(lost);
  wait_for("pulld to notice", [&] { return rig.pulld.metric("pulld_runtime_reachable") == 0; });

  rig.runtime.let_pulls_succeed();
  rig.runtime.always(image_method("ImageFsInfo"), image_fs_info(rig.dir.path()));
  CHECK(call.wait() == pulled("app"));
  CHECK(rig.pulld.metric("pulld_retries_total", R"(cause="runtime_away")") == 1);
}

}  // namespace
}  // namespace pulld::test

// A runtime that hangs, is slow, or has not finished starting.

#include <atomic>

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/net.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

using namespace std::chrono_literals;

const std::string version = "/containerd.services.version.v1.Version/Version";
const std::string list_leases = "/containerd.services.leases.v1.Leases/List";
const std::string image_status = image_method("ImageStatus");
const std::string image_fs_info_method = image_method("ImageFsInfo");

int readiness(const Rig& rig) {
  return http_get(rig.pulld.metrics_port(), "/readyz").status;
}

std::string status_json(const Rig& rig) {
  return run(rig.pulld.ctl({"status", "-o", "json"})).out;
}

void stop_runtime(Rig& rig) {
  rig.runtime.stop();
  wait_for("pulld to notice", [&] { return readiness(rig) == 503; });
}

TEST_CASE("a runtime that hangs on an idle node is not called ready") {
  Rig rig;
  rig.runtime.hold(version);

  // Each is the first thing that happens after the runtime began to hang.
  SECTION("by /readyz") {
    CHECK(readiness(rig) == 503);
  }
  SECTION("by the metric") {
    CHECK(rig.pulld.metric("pulld_runtime_reachable") == 0);
  }
  SECTION("by pullctl") {
    CHECK_THAT(run(rig.pulld.ctl({"status"})).out, contains("unreachable"));
  }
  SECTION("by the log, once a caller has given up") {
    rig.runtime.hold(image_status);
    CHECK(rig.pulld.client().call(image_status, {}, {.timeout = 1s}).code ==
          Code::deadline_exceeded);
  }
  rig.pulld.wait_for_log("the runtime does not answer");
  CHECK(http_get(rig.pulld.metrics_port(), "/healthz").status == 200);

  rig.runtime.always(version, success());
  rig.pulld.wait_for_log("the runtime answers again");
  CHECK(readiness(rig) == 200);
}

TEST_CASE("a probe that waits for a hung runtime is answered when that goes away") {
  Rig rig;
  rig.runtime.forget_calls();
  rig.runtime.hold(version);
  const Descriptor probe = connect_tcp(rig.pulld.metrics_port());
  REQUIRE(send_all(probe, "GET /readyz HTTP/1.1\r\n\r\n"));
  rig.runtime.await_call(version);
  rig.runtime.stop();
  CHECK_THAT(receive_all(probe), contains("503"));
}

TEST_CASE("a question that times out does not make pulld forget that the runtime is containerd") {
  const std::string question = GENERATE(version, list_leases);
  CAPTURE(question);
  Rig rig{unlimited, {}, Rig::Runtime::with_leases};
  stop_runtime(rig);
  auto asked = std::make_shared<std::atomic<bool>>(false);
  rig.runtime.on(question, [asked, question](const auto&) -> std::optional<Reply> {
    if (!asked->exchange(true)) return std::nullopt;
    return success(question == version ? wire::field(1, "1.7.0") : "");
  });
  rig.runtime.start();
  REQUIRE(rig.pulld.client().image_status("app").ok());

  CHECK_THAT(status_json(rig), contains("1.7.0"));
  // Only on containerd do two namespaces share a pull, and only there does it have a lease.
  const std::string image = "app@sha256:" + std::string(64, 'a');
  const Call first = rig.enqueue({.image = image, .pod_namespace = "one"});
  const Call second = rig.enqueue({.image = image, .pod_namespace = "two"});
  CHECK_FALSE(lease_of(*rig.runtime.await_pull(image)).empty());
  rig.runtime.let_pulls_succeed();
  CHECK((first.wait().ok() && second.wait().ok()));
  CHECK(rig.runtime.pulls().size() == 1);
}

TEST_CASE("a runtime that is still starting is waited for") {
  // As containerd 1 and containerd 2 say it.
  const Reply starting =
      GENERATE(failure(Code::unknown, "server is not initialized yet"),
               failure(Code::unavailable, "server is not initialized yet: unavailable"));
  const bool noticed_restart = GENERATE(true, false);
  CAPTURE(starting, noticed_restart);
  Rig rig;
  if (noticed_restart) stop_runtime(rig);
  rig.runtime.forget_calls();
  rig.runtime.always(image_fs_info_method, starting);
  rig.runtime.always(image_status, starting);
  if (noticed_restart) rig.runtime.start();

  const Call call = rig.pulld.client().start(image_status);
  rig.runtime.await_call(image_fs_info_method, 3);
  CHECK(readiness(rig) == 503);
  CHECK_FALSE(call.done());
  // The call sleeps until the runtime is back, and is not sent again and again.
  CHECK(rig.runtime.calls(image_status).size() == (noticed_restart ? 0 : 1));

  rig.runtime.always(image_status, success("started"));
  rig.runtime.always(image_fs_info_method, image_fs_info(rig.dir.path()));
  CHECK(call.wait() == success("started"));
}

}  // namespace
}  // namespace pulld::test

// What becomes of partial downloads when pulld or a pull ends.

#include <atomic>

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

using Ids = std::set<std::string>;

Reply bad_digest() {
  return failure(
      Code::failed_precondition,
      "failed to pull and unpack image \"app\": failed commit on ref \"layer-sha256:ab\": "
      "unexpected commit digest sha256:cd, expected sha256:ab");
}

// A layer that no lease of pulld's holds grows at every look.
void download_outside_leases(FakeRuntime& runtime) {
  const auto offset = std::make_shared<std::atomic<Bytes>>();
  runtime.on("/containerd.services.content.v1.Content/ListStatuses", [offset](const auto&) {
    return success(wire::field(
        1, wire::field(3, "layer-sha256:ab") + wire::integer_field(4, *offset += mebibyte)));
  });
}

TEST_CASE("a stop or a crash keeps a partial download, and the next pull takes it over") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  rig.leases->add("somebody-elses");
  rig.pull("app");
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  rig.leases->download(*download, mebibyte);

  rig.pulld.stop(GENERATE(SIGTERM, SIGKILL));
  CHECK(rig.leases->ids() == Ids{"somebody-elses", lease_of(*download)});

  rig.pulld.start();
  const Call call = rig.pull("app");
  const RuntimeCallPtr resumed = rig.runtime.await_pull("app", 2);
  CHECK(rig.leases->ids().contains(lease_of(*download)));
  rig.leases->download(*resumed, mebibyte);
  resumed->succeed();
  CHECK(call.wait().ok());
  CHECK(eventually([&] { return rig.leases->ids() == Ids{"somebody-elses"}; }));
}

Output release_leases(const Pulld& pulld) {
  return run(
      {.argv = {built_program("pulld"), "--release-leases", "--config", pulld.config_file()}});
}

TEST_CASE("--release-leases deletes only pulld's leases, and only once pulld has stopped") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  rig.leases->add("somebody-elses");
  rig.pull("app");
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  rig.leases->download(*download, mebibyte);

  const Output refused = release_leases(rig.pulld);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("pulld still serves on " + rig.pulld.socket().string()));
  CHECK(rig.leases->ids() == Ids{"somebody-elses", lease_of(*download)});

  rig.pulld.stop();
  rig.runtime.stop();
  const Output down = release_leases(rig.pulld);
  CHECK(down.status == 1);
  CHECK_THAT(down.err, contains(rig.runtime.socket().string() + " is down"));

  rig.runtime.start();
  const Output released = release_leases(rig.pulld);
  CHECK(released.status == 0);
  CHECK(released.out == "Released 1 lease.\n");
  CHECK(rig.leases->ids() == Ids{"somebody-elses"});
}

TEST_CASE("--release-leases succeeds on a runtime without leases") {
  Rig rig;
  rig.pulld.stop();
  const Output released = release_leases(rig.pulld);
  CHECK(released.status == 0);
  CHECK(released.out == "Released 0 leases.\n");
}

TEST_CASE("a final error frees an earlier pull's bytes only if the pull got as far as them") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  Call first = rig.pull("app");
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  rig.leases->download(*download, mebibyte);
  first.cancel();
  rig.await_callers(0);

  const Call wrong_password = rig.pull("app");
  rig.runtime.await_pull("app", 2)->answer(failure(Code::unknown, "authorization failed"));
  CHECK_FALSE(wrong_password.wait().ok());
  wait_for("the deletion", [&] { return rig.pulld.metric("pulld_leases") <= 1; });
  CHECK(rig.leases->ids() == Ids{lease_of(*download)});

  const Call corrupt = rig.pull("app");
  const RuntimeCallPtr resumed = rig.runtime.await_pull("app", 3);
  rig.leases->download(*resumed, mebibyte);
  resumed->answer(bad_digest());
  rig.runtime.await_pull("app", 4)->answer(bad_digest());
  CHECK_FALSE(corrupt.wait().ok());
  CHECK(eventually([&] { return rig.leases->ids().empty(); }));
}

TEST_CASE("a partial layer that fails one image is not kept for another") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  const auto abandon = [&rig](const std::string& image, const std::string& layer) {
    Call call = rig.pull(image);
    const RuntimeCallPtr download = rig.runtime.await_pull(image);
    rig.leases->download(*download, mebibyte, layer);
    call.cancel();
    return lease_of(*download);
  };
  const std::string unrelated = abandon("unrelated", "own");
  abandon("sibling", "base");
  wait_for("both to be measured",
           [&] { return rig.pulld.metric("pulld_idle_lease_bytes") == 2 * mebibyte; });

  const Call call = rig.pull("app");
  const RuntimeCallPtr resumed = rig.runtime.await_pull("app");
  rig.leases->download(*resumed, mebibyte, "base");
  resumed->answer(bad_digest());
  rig.runtime.await_pull("app", 2)->answer(bad_digest());
  CHECK_FALSE(call.wait().ok());
  CHECK(eventually([&] { return rig.leases->ids() == Ids{unrelated}; }));
}

TEST_CASE("a 416 that outlasts an attempt from zero reaches the caller") {
  Rig rig{serial, {}, GENERATE(Rig::Runtime::with_leases, Rig::Runtime::cri_only)};
  const Reply refusal = failure(Code::unknown, "unexpected status code https://r.test/blob: 416");
  rig.runtime.always(image_method("PullImage"), refusal);
  CHECK(rig.pull("app").wait() == refusal);
  CHECK(rig.runtime.pulls().size() == 2);
}

TEST_CASE("the wait for a lease does not count as the pull's silence") {
  const std::string create = "/containerd.services.leases.v1.Leases/Create";
  Rig rig{serial + "imagePullProgressTimeout: 2s", {}, Rig::Runtime::with_leases};
  rig.runtime.let_pulls_succeed();
  rig.runtime.hold(create);
  const Call call = rig.pull("app");
  // The first one has timed out by now, which takes longer than the pull may be silent.
  const RuntimeCallPtr again = rig.runtime.await_call(create, 2);
  rig.runtime.always(create, success());
  again->answer(success());
  CHECK(call.wait().ok());
}

TEST_CASE("a pull waits for a lease that is slow to come, and runs without one that is refused") {
  const std::string create = "/containerd.services.leases.v1.Leases/Create";
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  rig.runtime.hold(create);
  rig.pull("app");
  const bool refused = GENERATE(false, true);
  rig.runtime.await_call(create);
  rig.runtime.always(create, refused ? failure(Code::internal, "no space") : success());
  CHECK(lease_of(*rig.runtime.await_pull("app")).empty() == refused);
}

TEST_CASE("a runtime that hangs is noticed without progress data too") {
  Rig rig{"progressSource: None", {}, Rig::Runtime::with_leases};
  rig.pull("app");
  rig.runtime.await_pull("app");
  rig.runtime.hold("/containerd.services.version.v1.Version/Version");
  CHECK(eventually([&] { return rig.pulld.metric("pulld_runtime_reachable") == 0; }));
}

TEST_CASE("a full disk reaches the caller as the runtime's error, and the pull's bytes are freed") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  const Call call = rig.pull("app");
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  rig.leases->download(*download, mebibyte);
  REQUIRE(rig.leases->ids() == Ids{lease_of(*download)});

  const Reply full = failure(Code::unknown,
                             "failed to pull and unpack image \"app\": failed to copy: write "
                             "/var/lib/containerd/ingest/5003/data: no space left on device");
  download->answer(full);

  CHECK(call.wait() == full);
  CHECK(eventually([&] { return rig.leases->ids().empty(); }));
  CHECK(rig.runtime.pulls().size() == 1);
}

TEST_CASE("on containerd, one image under two names and in two namespaces is one pull") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  // Both callers come before their pull starts, so one attempt can answer them.
  rig.pull("ahead");
  rig.runtime.await_pull("ahead");
  const Call first = rig.enqueue({.image = "app", .pod_namespace = "one"});
  const Call second =
      rig.enqueue({.image = "docker.io/library/app:latest", .pod_namespace = "two"});
  rig.runtime.let_pulls_succeed();
  CHECK(first.wait() == second.wait());
  CHECK(rig.pulld.metric("pulld_merges_total") == 1);
}

TEST_CASE("another program's download does not hide that a pull is mute") {
  Rig rig{serial + "slowPullThreshold: 1h", {}, Rig::Runtime::with_leases};
  download_outside_leases(rig.runtime);
  const Call mute = rig.enqueue({.image = "mute"});
  const Call healthy = rig.enqueue({.image = "healthy"});
  rig.runtime.await_pull("healthy")->succeed();
  CHECK(healthy.wait().ok());
  CHECK_THAT(rig.pulld.log(), !contains("outside pulld's leases"));
}

TEST_CASE("a later containerd that ignores the lease is noticed, and its pulls are left to run") {
  Rig rig{serial + "slowPullThreshold: 1s", {}, Rig::Runtime::with_leases};
  download_outside_leases(rig.runtime);
  rig.runtime.stop();
  rig.runtime.always("/containerd.services.version.v1.Version/Version",
                     success(wire::field(1, "9.0.0")));
  rig.runtime.start();
  rig.pulld.wait_for_log("containerd=9.0.0");

  const Call large = rig.enqueue({.image = "large"});
  rig.pulld.wait_for_log("outside pulld's leases");
  const Call next = rig.enqueue({.image = "next"});
  rig.runtime.await_pull("next");
  CHECK(rig.runtime.await_pull("large")->open());
}

TEST_CASE("progressSource: None makes no lease") {
  Rig rig{"progressSource: None", {}, Rig::Runtime::with_leases};
  rig.pull("app");
  CHECK(lease_of(*rig.runtime.await_pull("app")).empty());
  CHECK(rig.leases->ids().empty());
}

}  // namespace
}  // namespace pulld::test

// The operator's say over what is pulled: image policy and pre-pull.

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

const std::string digest = "@sha256:" + std::string(64, 'a');

const std::string policy = unlimited + R"(imagePolicy:
  - name: trusted-only
    namespaces: [prod]
    allow: ["registry.test/*"]
    requireDigest: true
  - name: no-miners
    deny: ["docker.io/library/miner"]
)";

void check_refused(const Call& call, const std::string& rule) {
  const Reply reply = call.wait();
  CHECK_FALSE(reply.ok());
  CHECK_THAT(reply.error, contains(rule));
}

TEST_CASE("a policy refuses by the normalised name, names its rule, and spares the runtime") {
  Rig rig{policy};
  for (const char* image :
       {"miner", "library/miner:v2", "registry-1.docker.io:443/library/miner"}) {
    check_refused(rig.pull(image), "no-miners");
  }
  check_refused(rig.pull("elsewhere.test/app" + digest, "prod"), "trusted-only");
  check_refused(rig.pull("registry.test/app:v1", "prod"), "trusted-only");
  check_refused(rig.pull("Not A Name", "prod"), "trusted-only");
  CHECK(rig.runtime.pulls().empty());
  CHECK(rig.pulld.metric("pulld_policy_violations_total") == 6);

  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("registry.test/app" + digest, "prod").wait().ok());
  CHECK(rig.pull("elsewhere.test/app:v1", "dev").wait().ok());
}

TEST_CASE("without a policy the runtime judges a name that pulld cannot read") {
  Rig rig;
  const Reply verdict = failure(Code::unknown, "invalid reference format");
  rig.runtime.always(image_method("PullImage"), verdict);
  CHECK(rig.pull("Not A Name").wait() == verdict);
}

TEST_CASE("a password in an image's name reaches only the runtime and the caller") {
  const std::string name = GENERATE("me:sesame@r.test/a", "https://me:open/sesame@r.test/a");
  Rig rig;
  const Reply verdict = failure(
      Code::unknown, "failed to parse image reference \"" + name + "\": invalid reference format");
  rig.runtime.always(image_method("PullImage"), verdict);
  CHECK(rig.pull(name).wait() == verdict);
  rig.pulld.wait_for_log("pull failed");

  const Output own_pull = run(rig.pulld.ctl({"pull", name}));
  for (const std::string& shown :
       {rig.pulld.log(), run(rig.pulld.ctl({"history", "-o", "json"})).out, own_pull.err,
        run(rig.pulld.ctl({"cancel", name})).err}) {
    CHECK_THAT(shown, contains("[redacted]@r.test/a") && !contains("sesame"));
  }
}

TEST_CASE("a refused caller cannot join a running pull, and is not kept waiting") {
  Rig rig{"imagePolicy: []"};
  const Call running = rig.enqueue({.image = "miner"});
  const RuntimeCallPtr download = rig.runtime.await_pull("miner");
  rig.reload(policy);

  check_refused(rig.pull("miner"), "no-miners");

  download->succeed();
  CHECK(running.wait().ok());
}

TEST_CASE("a reload's policy refuses the callers that wait, before their pulls can start") {
  Rig rig{serial + "slowPullThreshold: 1h"};
  const Call running = rig.enqueue({.image = "running"});
  rig.runtime.await_pull("running");
  const Call refused = rig.enqueue({.image = "miner"});
  const Call allowed = rig.enqueue({.image = "app"});

  // The same reload lifts the limit that held both back.
  rig.reload(policy);

  check_refused(refused, "no-miners");
  rig.runtime.let_pulls_succeed();
  for (const Call& call : {running, allowed}) CHECK(call.wait().ok());
  CHECK(rig.started() == std::vector<std::string>{"running", "app"});
  CHECK(rig.pulld.metric("pulld_policy_violations_total") == 1);
}

TEST_CASE("a rule in audit mode reports a pull and lets it go ahead") {
  Rig rig{R"(imagePolicy: [{name: trial, mode: Audit, deny: ["miner"]}])"};
  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("miner").wait().ok());
  CHECK(rig.pulld.metric("pulld_policy_violations_total") == 1);
  rig.pulld.wait_for_log("trial");
}

const std::string base = "registry.test/base:v1";
const std::string pre_pull = serial + "slowPullThreshold: 1h\nprePullImages: [" + base + "]\n";

void await_finished(const Rig& rig, double count) {
  wait_for("pulls to finish",
           [&] { return rig.pulld.metric("pulld_pulls_finished_total") == count; });
}

TEST_CASE("an image is pre-pulled without credentials, once per start or reload") {
  Rig rig{pre_pull};
  const RuntimeCallPtr download = rig.runtime.await_pull(base);
  CHECK(wire::get(download->request, 2).empty());
  download->succeed();
  await_finished(rig, 1);
  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("app").wait().ok());
  CHECK(rig.started() == std::vector<std::string>{base, "app"});

  rig.reload(pre_pull);
  await_finished(rig, 3);
  CHECK(rig.started() == std::vector<std::string>{base, "app", base});
}

TEST_CASE("a waiting pre-pull gives way to any pod") {
  Rig rig{serial + "slowPullThreshold: 1h"};
  rig.enqueue({.image = "blocker"});
  rig.runtime.await_pull("blocker");
  rig.reload(pre_pull);
  rig.await_callers(2);
  rig.enqueue({.image = "app"});

  rig.runtime.let_pulls_succeed();

  rig.runtime.await_pull(base);
  CHECK(rig.started() == std::vector<std::string>{"blocker", "app", base});
}

TEST_CASE("a pod's identical pull joins a pre-pull and promotes it") {
  Rig rig{serial, {}, Rig::Runtime::with_leases};
  rig.pause();
  rig.reload(pre_pull);
  rig.await_callers(1);
  rig.enqueue({.image = "app"});
  const Call pod = rig.enqueue({.image = base, .pod_namespace = "kube-system"});

  rig.runtime.let_pulls_succeed();
  rig.resume();

  CHECK(pod.wait() == pulled(base));
  rig.await_callers(0);
  CHECK(rig.started() == std::vector<std::string>{base, "app"});
}

TEST_CASE("a pre-pull is tried again until it is done or finally refused") {
  Rig rig{pre_pull + "imagePullTimeout: 2s"};
  rig.runtime.await_pull(base)->answer(
      failure(Code::unknown, "unexpected status: 503 Unavailable"));
  rig.runtime.await_pull(base, 2);  // Left to time out.
  rig.pulld.wait_for_log("next_try=");
  rig.runtime.await_pull(base, 3)->answer(failure(Code::not_found, "not found"));
  rig.await_callers(0);

  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("app").wait().ok());
  CHECK(rig.runtime.pulls().size() == 4);
}

}  // namespace
}  // namespace pulld::test

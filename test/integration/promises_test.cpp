// The seven promises of docs/reliability.md, over real sockets.

#include <fmt/core.h>
#include <sys/wait.h>

#include "integration/rig.hpp"
#include "support/catch.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

TEST_CASE("promise 1: every caller gets the runtime's own reply, code and text") {
  const Reply reply = GENERATE(
      success(wire::field(1, "sha256:abc") + wire::field(77, "from a later CRI")),
      failure(Code::not_found, "failed to resolve reference \"app\": not found"),
      failure(Code::unknown, "SignatureValidationFailed: source image rejected"),
      Reply{.code = Code::unknown, .error = "naïve\ntext, 100%", .details = "\x08\x02"},
      failure(Code::unknown, "longer than gRPC's limit on metadata " + std::string(20'000, 'x')));
  Rig rig;
  rig.pause();
  const Call first = rig.enqueue({.image = "app", .pod_name = "first"});
  const Call second = rig.enqueue({.image = "app", .pod_name = "second"});
  rig.resume();

  rig.runtime.await_pull("app")->answer(reply);

  CHECK(first.wait() == reply);
  CHECK(second.wait() == reply);
  CHECK(rig.runtime.pulls().size() == 1);
}

TEST_CASE("promise 2: pulls in flight never exceed the limit") {
  const auto [config, limit] = GENERATE(table<std::string, std::size_t>({
      {"", 1},
      {"serializeImagePulls: true", 1},
      {"maxParallelImagePulls: 3", 3},
      {"serializeImagePulls: false\nmaxParallelImagePulls: 2", 2},
      {"serializeImagePulls: false", 8},
  }));
  CAPTURE(config);
  Rig rig{config + "\nslowPullThreshold: 1h"};
  std::vector<Call> calls;
  while (calls.size() < 8) calls.push_back(rig.pull(fmt::format("app{}", calls.size())));
  rig.await_callers(calls.size());
  rig.runtime.await_call(image_method("PullImage"), limit);

  for (std::size_t i = 1; i <= calls.size(); ++i) {
    rig.runtime.await_call(image_method("PullImage"), i)->succeed();
  }

  for (const Call& call : calls) CHECK(call.wait().ok());
  CHECK(rig.runtime.peak_pulls() == limit);
}

TEST_CASE("promise 2: an empty bucket means waiting, not failing") {
  Rig rig{"serializeImagePulls: false\nregistryPullQPS: 0.001\nregistryBurst: 2"};
  rig.runtime.let_pulls_succeed();
  CHECK(rig.pull("first").wait().ok());
  CHECK(rig.pull("second").wait().ok());

  const Call third = rig.enqueue({.image = "third"});
  CHECK(rig.pulld.metric("pulld_pulls", R"(state="queued")") == 1);
  CHECK(rig.runtime.pulls().size() == 2);

  rig.reload("serializeImagePulls: false\nregistryPullQPS: 5\nregistryBurst: 2");
  CHECK(third.wait() == pulled("third"));
  CHECK(rig.pulld.metric("pulld_token_waits_total") == 1);
}

TEST_CASE("promise 3: stuck images do not block a healthy one") {
  Rig rig{serial + "slowPullThreshold: 300ms"};
  std::vector<Call> stuck;
  for (const char* image : {"stuck1", "stuck2", "stuck3"}) {
    stuck.push_back(rig.pull(image));
    rig.runtime.await_pull(image);
  }

  const Call healthy = rig.pull("healthy");
  rig.runtime.await_pull("healthy")->succeed();

  CHECK(healthy.wait() == pulled("healthy"));
  for (const Call& call : stuck) CHECK_FALSE(call.done());
}

TEST_CASE("promise 4: a slow pull finishes, however many others pass it") {
  Rig rig{serial + "slowPullThreshold: 300ms\nmaxSlowPulls: 1"};
  const Call slow = rig.pull("slow");
  const RuntimeCallPtr download = rig.runtime.await_pull("slow");
  for (int i = 0; i < 20; ++i) {
    const std::string image = fmt::format("quick{}", i);
    const Call quick = rig.pull(image, "kube-system");
    rig.runtime.await_pull(image)->succeed();
    REQUIRE(quick.wait().ok());
  }

  REQUIRE(download->open());
  download->succeed();
  CHECK(slow.wait() == pulled("slow"));
}

TEST_CASE("promise 5: callers share a pull only if sharing cannot change the outcome") {
  const PullRequest first{.image = "app", .username = "me", .password = "right"};
  const auto changed = [&](auto change) {
    PullRequest request = first;
    change(request);
    return request;
  };
  const std::vector<PullRequest> others{
      changed([](auto& request) { request.password = "wrong"; }),
      changed([](auto& request) { request.username = request.password = ""; }),
      // The two run together would read like the first's.
      changed([](auto& request) { request.username = "mer", request.password = "ight"; }),
      changed([](auto& request) { request.runtime_handler = "kata"; }),
      changed(
          [](auto& request) { request.annotations["io.containerd.cri.runtime-handler"] = "kata"; }),
      // CRI-O has a signature policy for each namespace, and its own idea of short names.
      changed([](auto& request) { request.pod_namespace = "other"; }),
      changed([](auto& request) { request.image = "docker.io/library/app:latest"; }),
  };
  Rig rig{unlimited};
  rig.pause();
  const Call leader = rig.enqueue(first);
  const Call follower = rig.enqueue(changed([](auto& request) {
    request.pod_name = "another";
    request.labels["team"] = request.annotations["note"] = "irrelevant";
  }));
  rig.resume();
  const RuntimeCallPtr shared = rig.runtime.await_pull("app");
  std::vector<Call> apart;
  apart.reserve(others.size());
  for (const PullRequest& request : others) apart.push_back(rig.enqueue(request));
  rig.runtime.await_call(image_method("PullImage"), 1 + others.size());

  shared->succeed();
  CHECK(leader.wait().ok());
  CHECK(follower.wait().ok());

  const Reply denied = failure(Code::unknown, "401 Unauthorized");
  for (const RuntimeCallPtr& call : rig.runtime.open_pulls()) call->answer(denied);
  for (const Call& call : apart) CHECK(call.wait() == denied);
  CHECK(rig.runtime.pulls().size() == 1 + others.size());
}

TEST_CASE("promise 5: a tag is resolved after its caller has asked") {
  Rig rig;
  const Call early = rig.pull("app");
  const RuntimeCallPtr download = rig.runtime.await_pull("app");
  const Call late = rig.enqueue({.image = "app"});

  const Reply before_push = success(wire::field(1, "sha256:old"));
  const Reply after_push = success(wire::field(1, "sha256:new"));
  download->answer(before_push);
  rig.runtime.await_pull("app", 2)->answer(after_push);

  CHECK(early.wait() == before_push);
  CHECK(late.wait() == after_push);
}

TEST_CASE("promise 5: no result is cached") {
  Rig rig;
  const Call first = rig.pull("app");
  rig.runtime.await_pull("app")->succeed();
  REQUIRE(first.wait().ok());

  const Call second = rig.pull("app");
  const Reply revoked = failure(Code::unknown, "403 Forbidden");
  rig.runtime.await_pull("app", 2)->answer(revoked);
  CHECK(second.wait() == revoked);
}

TEST_CASE("promise 6: other calls never queue") {
  Rig rig{"registryPullQPS: 0.001\nregistryBurst: 1\nslowPullThreshold: 1h"};
  const Call running = rig.enqueue({.image = "running"});
  const Call queued = rig.enqueue({.image = "queued"});
  rig.runtime.hold(image_method("RemoveImage"));
  const Call removal = rig.pulld.client().start(image_method("RemoveImage"), image_request("old"));
  rig.runtime.await_call(image_method("RemoveImage"));

  for (const char* method : {"ListImages", "ImageStatus", "ImageFsInfo"}) {
    CHECK(rig.pulld.client().call(image_method(method)).ok());
  }
  CHECK_FALSE((running.done() || queued.done() || removal.done()));
}

TEST_CASE("promise 6: unknown methods and fields pass through as bytes") {
  Rig rig;
  const std::string not_protobuf{"\xff\x00\xfe", 3};
  rig.runtime.always(image_method("FromALaterCri"), success(not_protobuf + "!"));
  CHECK(rig.pulld.client().call(image_method("FromALaterCri"), not_protobuf) ==
        success(not_protobuf + "!"));
  CHECK(rig.runtime.await_call(image_method("FromALaterCri"))->request == not_protobuf);

  const std::string request = wire::field(99, "new") + encode({.image = "app"});
  rig.pulld.client().start(image_method("PullImage"), request);
  CHECK(rig.runtime.await_pull("app")->request == request);
}

TEST_CASE("promise 6: no other service passes through") {
  Rig rig;
  for (const char* method :
       {"/runtime.v1.RuntimeService/ExecSync", "/containerd.services.leases.v1.Leases/AddResource",
        "/runtime.v1.ImageServiceX/ListImages",
        "/runtime.v1.ImageService/../runtime.v1.RuntimeService/ExecSync"}) {
    CAPTURE(method);
    rig.runtime.always(method, success());
    CHECK(rig.pulld.client().call(method).code == Code::unimplemented);
    CHECK(rig.runtime.calls(method).empty());
  }
}

TEST_CASE("promise 6: of the headers, only tracing ones pass through") {
  const std::map<std::string, std::string> tracing{
      {"traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
      {"tracestate", "vendor=1"},
      {"baggage", "team=a"}};
  const std::map<std::string, std::string> others{
      {"containerd-lease", "theirs"}, {"containerd-namespace", "moby"}, {"authorization", "x"}};
  CallOptions options{.metadata = tracing};
  options.metadata.insert(others.begin(), others.end());
  Rig rig;

  for (const char* method : {"PullImage", "RemoveImage"}) {
    CAPTURE(method);
    rig.pulld.client().start(image_method(method), image_request("app"), options);
    auto seen = rig.runtime.await_call(image_method(method))->metadata;
    for (const auto& [key, value] : tracing) CHECK(seen[key] == value);
    for (const auto& [key, value] : others) CHECK(seen[key] != value);
  }
}

// Everything that pulld shows or keeps.
std::string all_output(Rig& rig, const TempDir& state) {
  std::string text = rig.pulld.metrics();
  for (const char* command : {"status", "history", "config"}) {
    const Output output = run(rig.pulld.ctl({command, "-o", "json"}));
    REQUIRE(output.status == 0);
    text += output.out;
  }
  for (const Path& folder : {rig.pulld.dir().path(), state.path()}) {
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
      if (entry.is_regular_file()) text += read_file(entry.path());
    }
  }
  return text;
}

TEST_CASE("promise 7: credentials and annotations reach no log, metric, status or file") {
  const std::string format = GENERATE("text", "json");
  const TempDir state;
  Rig rig{serial + "logging:\n  level: debug\n  format: " + format,
          {{"STATE_DIRECTORY", state.path()}, {"SYSTEMD_EXEC_PID", std::nullopt}}};
  PullRequest request{.image = "failing",
                      .username = "me",
                      .password = "SECRET-password",
                      .annotations = {{"SECRET-key", "SECRET-annotation"}}};
  const Call failing = rig.enqueue(request);
  request.image = "waiting";
  const Call waiting = rig.enqueue(request);

  const Reply echo = failure(
      Code::unknown, "401 for me:SECRET-password at https://cdn.test/blob?Signature=SECRET-url");
  rig.runtime.await_pull("failing")->answer(echo);
  CHECK(failing.wait() == echo);
  rig.runtime.await_pull("waiting");
  rig.pulld.wait_for_log("https://cdn.test/blob");

  const std::string output = all_output(rig, state);
  CHECK_THAT(output, contains("waiting"));
  CHECK_THAT(output, !contains("SECRET"));
}

TEST_CASE("promise 7: a crash leaves no core dump, also when pulld is started by hand") {
  Rig rig;
  const std::string limits = read_file(fmt::format("/proc/{}/limits", rig.pulld.process().pid()));
  CHECK_THAT(limits, Catch::Matchers::Matches(R"([\s\S]*Max core file size +0 +0 [\s\S]*)"));

  rig.pulld.process().signal(SIGQUIT);
  siginfo_t death{};
  REQUIRE(::waitid(P_PID, rig.pulld.process().pid(), &death, WEXITED | WNOWAIT) == 0);
  CHECK(death.si_code == CLD_KILLED);  // Not CLD_DUMPED.
  rig.pulld.start();
}

}  // namespace
}  // namespace pulld::test

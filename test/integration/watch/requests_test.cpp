#include "rig.hpp"
#include "support/catch.hpp"
#include "watch/document.hpp"

// What pulld asks of pulld-watch: logins and events.
namespace pulld::test {
namespace {

using watch::v1::Report;
using watch::v1::ToWatch;

ToWatch query(std::uint64_t number, const std::string& image, const std::string& uid) {
  ToWatch message;
  message.mutable_login_query()->set_query(number);
  message.mutable_login_query()->set_image(image);
  message.mutable_login_query()->set_pod_uid(uid);
  return message;
}

ToWatch report(const std::string& uid, const std::string& name, Report::Reason reason,
               const std::string& text) {
  ToWatch message;
  Report& report = *message.mutable_report();
  report.set_pod_uid(uid);
  report.set_pod_namespace("shop");
  report.set_pod_name(name);
  report.set_reason(reason);
  report.set_message(text);
  return message;
}

watch::Node body_of(const Exchange& exchange) {
  watch::Json json = watch::parse_json(exchange.body);
  REQUIRE(json.problem.empty());
  return json.root;
}

const std::string with_secret = R"(,"imagePullSecrets":[{"name":"login"}])";

TEST_CASE_METHOD(WatchRig,
                 "a query gets the pod's logins and then the node's, and none is logged") {
  const auto config = [](const std::string& password) {
    return R"({"auths":{"a.io":{"username":"u","password":")" + password + R"("}}})";
  };
  write_file(dir / "kubelet/config.json", config("node-secret"));
  write_script("bin/cloud", R"(echo plugin-secret >&2; echo '{"kind":"CredentialProviderResponse",
"apiVersion":"credentialprovider.kubelet.k8s.io/v1","cacheKeyType":"Global",
"auth":{"a.io":{"username":"u","password":"plugin-secret"}}}')");
  write_file(dir / "providers.yaml", R"(kind: CredentialProviderConfig
providers: [{name: cloud, apiVersion: credentialprovider.kubelet.k8s.io/v1, matchImages: [a.io],
             defaultCacheDuration: 1m}])");
  start({"--image-credential-provider-config", "providers.yaml",
         "--image-credential-provider-bin-dir", "bin"});
  answer_list({pod_json("a", "a.io/app", "", with_secret)});
  pulld->await("listed");

  pulld->send(query(7, "a.io/app:latest", "a"));
  const Exchange refused = api.next();
  CHECK(refused.line == "GET /api/v1/namespaces/shop/secrets/login");
  refused.reply(403);
  const Exchange allowed = api.next();
  CHECK(allowed.connection == refused.connection);
  allowed.reply(200, R"({"type":"kubernetes.io/dockerconfigjson","data":{".dockerconfigjson":")" +
                         watch::encode_base64(config("pod-secret")) + R"("}})");

  const watch::v1::Logins answer = pulld->next().logins();
  CHECK(answer.query() == 7);
  CHECK(answer.problem().empty());
  std::string logins;
  for (const auto& login : answer.logins()) {
    logins += login.password() + (login.from_pod_secret() ? " of the pod, " : ", ");
  }
  CHECK(logins == "pod-secret of the pod, node-secret, plugin-secret, ");
  CHECK(process->stop() == 0);
  CHECK_THAT(log(), !contains("-secret"));
}

TEST_CASE_METHOD(WatchRig, "the answer to an earlier pulld's query does not reach the next") {
  start_watching({pod_json("a", "a.io/app", "", with_secret)});
  pulld->send(query(1, "a.io/app", "a"));
  const Exchange secret = api.next();
  pulld.emplace(dir / "pulld.sock");
  pulld->await("listed");
  secret.reply(500);
  await_log("some logins may be missing");
  pulld->send(query(2, "a.io/app", ""));
  CHECK(pulld->next().logins().query() == 2);
}

TEST_CASE_METHOD(WatchRig, "a report becomes an event, but only on a pod that is known") {
  start_watching(
      {pod_json("a", "app"),
       pod_json("m", "app", R"(,"annotations":{"kubernetes.io/config.mirror":"hash"})")});
  pulld->send(report("unknown", "pod-a", Report::WAITING, "no such UID"));
  pulld->send(report("a", "pod-b", Report::WAITING, "no such name"));
  pulld->send(report("a", "pod-a", Report::STALLED, "no bytes\nfor 10s"));
  const Exchange first = api.next();
  CHECK(first.line == "POST /api/v1/namespaces/shop/events");
  const watch::Node event = body_of(first);
  CHECK(event.text_of("reason") == "PullStalled");
  CHECK(event.text_of("type") == "Warning");
  CHECK(event.text_of("message") == "no bytes\\x0afor 10s");
  CHECK(watch::child(event, "source").text_of("host") == "node");
  CHECK(watch::to_json(watch::child(event, "involvedObject")) ==
        R"({"apiVersion":"v1","kind":"Pod","name":"pod-a","namespace":"shop","uid":"a"})");
  first.reply(201);

  pulld->send(report("hash", "pod-m", Report::PROGRESS, "50%"));
  const watch::Node mirrored = body_of(api.next());
  CHECK(mirrored.text_of("type") == "Normal");
  CHECK(watch::child(mirrored, "involvedObject").text_of("uid") == "hash");
}

TEST_CASE_METHOD(WatchRig, "an event that exists is patched, and one that has expired is created") {
  start_watching({pod_json("a", "app")});
  pulld->send(report("a", "pod-a", Report::PROGRESS, "50%"));
  const Exchange create = api.next();
  create.reply(409);
  const Exchange patch = api.next();
  CHECK(patch.line == "PATCH /api/v1/namespaces/shop/events/" +
                          watch::text_at(watch::child(body_of(create), "metadata"), "name"));
  CHECK(patch.headers.at("content-type") == "application/merge-patch+json");
  CHECK(body_of(patch).text_of("message") == "50%");
  patch.reply(404);
  CHECK(api.next().body == create.body);
}

TEST_CASE_METHOD(WatchRig, "a slow or throttled event delays nothing else, and OVER cancels it") {
  const Exchange watch = start_watching({pod_json("a", "app"), pod_json("b", "app")});
  pulld->send(report("a", "pod-a", Report::WAITING, "cancelled"));
  const Exchange held = api.next();
  pulld->send(report("a", "pod-a", Report::OVER, ""));
  pulld->send(report("b", "pod-b", Report::WAITING, "old"));
  pulld->send(report("b", "pod-b", Report::WAITING, "latest"));
  pulld->send(query(1, "app", ""));
  CHECK(pulld->next_text() == "logins");
  watch.stream(event_line("ADDED", pod_json("c", "c:1")));
  CHECK(pulld->next_text() == "pod c c:1");

  held.reply(429);
  const Exchange next = api.next();
  CHECK(body_of(next).text_of("message") == "latest");
  next.reply(201);
  pulld->send(report("b", "pod-b", Report::RETRYING, "last"));
  CHECK(body_of(api.next()).text_of("message") == "last");
}

TEST_CASE_METHOD(WatchRig, "a request is sent again if the server had closed its connection") {
  start_watching({pod_json("a", "app", "", with_secret)});
  for (const std::uint64_t number : {1, 2}) {
    pulld->send(query(number, "app", "a"));
    const Exchange secret = api.next();
    secret.reply(404);
    CHECK(pulld->next().logins().problem().empty());
    secret.hang_up();
  }
}

}  // namespace
}  // namespace pulld::test

#include "pulld/base/limits.hpp"
#include "rig.hpp"
#include "support/catch.hpp"

namespace pulld::test {
namespace {

const std::string list_line = "GET /api/v1/pods?fieldSelector=spec.nodeName%3Dnode";
const std::string deleting = R"(,"deletionTimestamp":"2030-01-01T00:00:00Z")";

TEST_CASE_METHOD(WatchRig, "pulld-watch lists the node's pods and then follows them") {
  start();
  CHECK(pulld->next_text() == "starting");
  const Exchange list = api.next();
  CHECK(list.line == list_line + "&resourceVersion=0");
  CHECK(list.headers.at("authorization") == "Bearer bearer-secret");
  list.reply(
      200, list_json({pod_json("a", "app"), pod_json("b", "app", deleting),
                      pod_json("m", "app", R"(,"annotations":{"kubernetes.io/config.mirror":""})")},
                     "10"));
  for (const char* text : {"pod a app:latest", "gone b", "listed"})
    CHECK(pulld->next_text() == text);

  const Exchange watch = api.next();
  CHECK_THAT(watch.line,
             contains(list_line +
                      "&resourceVersion=10&watch=true&allowWatchBookmarks=true&timeoutSeconds="));
  watch.begin_stream();
  watch.stream(event_line("MODIFIED", pod_json("a", "app", R"(,"generation":2)")));
  watch.stream(event_line(
      "ADDED",
      pod_json("c", "db:1", R"(,"labels":{"k":"v"},"annotations":{"n":"w"})", R"(,"priority":9)")));
  const watch::v1::Pod pod = pulld->next().pod();
  CHECK(pod.pod_namespace() + '/' + pod.name() == "shop/pod-c");
  CHECK(pod.priority() == 9);
  CHECK(pod.labels().at(0).value() + pod.annotations().at(0).value() == "vw");
  watch.stream(event_line("DELETED", pod_json("a", "app")));
  CHECK(pulld->next_text() == "gone a");
}

TEST_CASE_METHOD(WatchRig, "a watch that ends or breaks is resumed from the last version") {
  const Exchange first = start_watching();
  first.stream(event_line("BOOKMARK", R"({"metadata":{"resourceVersion":"20"}})"));
  first.end_stream();
  const Exchange second = api.next();
  CHECK_THAT(second.line, contains("resourceVersion=20&watch=true"));
  second.begin_stream();
  second.stream(event_line("ADDED", pod_json("a", "a:1", R"(,"resourceVersion":"30")")) + "{\"ty");
  CHECK(pulld->next_text() == "pod a a:1");
  second.hang_up();
  CHECK_THAT(pulld->next_text(), contains("problem: cannot watch pods"));
  const Exchange third = api.next();
  CHECK_THAT(third.line, contains("resourceVersion=30&watch=true"));
  third.begin_stream();
  CHECK(pulld->next_text() == "listed");
}

TEST_CASE_METHOD(WatchRig,
                 "after 410 it lists again, no older than before, and tells the difference") {
  const Exchange watch = start_watching({pod_json("same", "a:1"), pod_json("vanished", "a:1")});
  const bool in_the_stream = GENERATE(true, false);
  if (in_the_stream) {
    watch.stream(event_line("ERROR", R"({"code":410})"));
  } else {
    watch.end_stream();
    api.next().reply(410);
  }
  const Exchange list = api.next();
  CHECK(list.line == list_line + "&resourceVersion=10");
  list.reply(200, list_json({pod_json("same", "a:1"), pod_json("new", "b:1")}, "50"));
  CHECK(pulld->next_text() == "pod new b:1");
  CHECK(pulld->next_text() == "gone vanished");
  CHECK_THAT(api.next().line, contains("resourceVersion=50&watch=true"));
}

TEST_CASE_METHOD(WatchRig, "a list that fails or is cut short makes no pod vanish") {
  start_watching({pod_json("a", "a:1")}).stream(event_line("ERROR", R"({"code":410})"));
  api.next().reply(200, R"({"metadata":{"resourceVersion":"20"},"items":[)");
  CHECK(pulld->next_text() == "problem: cannot list pods: the answer is not a complete list");
  api.next().reply(504, R"({"message":"Too large resource version"})");
  CHECK_THAT(pulld->next_text(), contains("504: Too large resource version"));
  CHECK(api.next().line == list_line);
}

TEST_CASE_METHOD(WatchRig, "a malformed or huge object is logged and harms nothing else") {
  const std::string padding = R"(,"x":")" + std::string(2 * limits::api_object_bytes, 'x') + '"';
  start();
  CHECK(pulld->next_text() == "starting");
  const Exchange watch =
      answer_list({pod_json("huge", "a:1", "", padding), "{nonsense}", pod_json("a", "a:1")});
  CHECK(pulld->next_text() == "pod huge");
  CHECK(pulld->next_text() == "pod a a:1");
  CHECK(pulld->next_text() == "listed");
  watch.stream("not JSON\n" + event_line("MODIFIED", pod_json("a", "a:1", "", padding)));
  watch.stream(event_line("ADDED", pod_json("b", "b:1")));
  CHECK(pulld->next_text() == "pod b b:1");
  watch.stream(event_line("MODIFIED", pod_json("huge", "a:1", deleting, padding)));
  CHECK(pulld->next_text() == "gone huge");
  await_log("pod=shop/pod-a ");
  CHECK_THAT(log(),
             contains("shop/pod-huge") && contains("over the limit") && contains("not valid JSON"));
}

TEST_CASE_METHOD(WatchRig, "a pulld that comes back is told everything again") {
  const Exchange watch = start_watching({pod_json("a", "a:1"), pod_json("b", "b:1", deleting)});
  pulld.reset();
  await_log("not connected to pulld");
  pulld.emplace(dir / "pulld.sock");
  for (const char* text : {"pod a a:1", "gone b", "listed"}) CHECK(pulld->next_text() == text);
  watch.stream(event_line("ADDED", pod_json("c", "c:1")));
  CHECK(pulld->next_text() == "pod c c:1");
}

}  // namespace
}  // namespace pulld::test

#include "watch/pods/table.hpp"

#include "proto/watch.pb.h"
#include "support/catch.hpp"
#include "watch/outbox.hpp"

namespace pulld::watch {
namespace {

using Kind = PodDigest::Kind;
using Texts = std::vector<std::string>;

PodDigest pod(const std::string& uid, Kind kind = Kind::live, int priority = 0) {
  return {.kind = kind,
          .id = {uid, "shop", "web"},
          .static_uid = "static",
          .needs = {.priority = priority}};
}

// A table with its outbox, as the program wires them.
struct Pods {
  Pods() { told(); }

  void put(const PodDigest& digest) { REQUIRE(table.put(digest)); }

  Texts told() {
    Texts texts;
    while (const auto bytes = outbox.take()) {
      v1::FromWatch message;
      REQUIRE(message.ParseFromString(*bytes));
      if (message.has_pod()) texts.push_back(message.pod().uid());
      if (message.has_gone_uid()) texts.push_back("gone " + message.gone_uid());
      if (message.has_state()) texts.emplace_back("state");
      if (message.has_logins()) texts.emplace_back("logins");
    }
    return texts;
  }

  Texts left;
  PodTable table{{.changed = [this](const std::string& uid) { outbox.pod_changed(uid); },
                  .left = [this](const PodName& name) { left.push_back(name.uid); }}};
  Outbox outbox{table};
};

TEST_CASE_METHOD(Pods, "a pod is told when it changes, and its end once") {
  put(pod("a"));
  CHECK(told() == Texts{"a"});
  put(pod("a"));
  put(pod("a", Kind::unreadable));
  CHECK(told().empty());
  CHECK(table.live("a") != nullptr);
  put(pod("a", Kind::live, 1));
  put(pod("a", Kind::live, 2));
  CHECK(told() == Texts{"a"});
  put(pod("a", Kind::ended));
  CHECK(told() == Texts{"gone a"});
  put(pod("a", Kind::ended));
  table.remove(pod("a"));
  CHECK(told().empty());
  CHECK(left == Texts{"a"});
}

TEST_CASE_METHOD(Pods, "a pod that was never readable is told, so that it outranks no other") {
  put(pod("a", Kind::unreadable));
  CHECK(told() == Texts{"a"});
  CHECK(table.uids_to_tell() == Texts{"a"});
}

TEST_CASE_METHOD(Pods, "a mirror pod is never told, and stands for its static pod in events") {
  put(pod("m", Kind::mirror));
  CHECK(table.knows({"static", "shop", "web"}));
  CHECK_FALSE(table.knows({"m", "shop", "web"}));
  CHECK_FALSE(table.knows({"static", "other", "web"}));
  CHECK_FALSE(table.knows({"static", "shop", "other"}));
  CHECK(table.uids_to_tell().empty());
  table.begin_list();
  table.end_list();
  CHECK(told().empty());
  CHECK(left == Texts{"static"});
}

TEST_CASE_METHOD(Pods, "a pod that a list lacks is gone") {
  for (const char* uid : {"a", "b", "c"}) put(pod(uid));
  told();
  table.begin_list();
  put(pod("a"));
  put(pod("c", Kind::unreadable));
  table.end_list();
  CHECK(told() == Texts{"gone b"});
}

TEST_CASE_METHOD(Pods, "a new stream hears of every pod, of those that went, and then the state") {
  put(pod("a", Kind::ended));
  put(pod("b"));
  put(pod("c"));
  told();
  table.remove(pod("c"));
  outbox.answer(1, {});
  outbox.start_over();
  CHECK(told() == Texts{"b", "gone a", "gone c", "state"});
}

TEST_CASE_METHOD(Pods, "a full table takes no new pod, but follows those that it has") {
  bool all_fit = true;
  for (std::size_t i = 0; i < limits::watched_live_pods; ++i) {
    all_fit = table.put(pod(std::to_string(i))) && all_fit;
  }
  CHECK(all_fit);
  CHECK_FALSE(table.put(pod("more")));
  CHECK(table.put(pod("0", Kind::live, 1)));
  put(pod("1", Kind::ended));
  CHECK(table.put(pod("more")));
}

}  // namespace
}  // namespace pulld::watch

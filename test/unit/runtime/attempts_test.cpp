// What Runtime asks of a containerd whose every answer the test dictates. test/e2e has a real one.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "runtime/containerd/retention.hpp"
#include "support/catch.hpp"
#include "support/driver/runtime_driver.hpp"
#include "support/fake_runtime.hpp"
#include "support/wire.hpp"

namespace pulld::test {
namespace {

using scheduler::Outcome;
using scheduler::Progress;
using wire::field;
using wire::integer_field;
using Names = std::set<std::string>;

const std::string leases = "/containerd.services.leases.v1.Leases/";
const std::string content = "/containerd.services.content.v1.Content/";
const std::string usage = "/containerd.services.snapshots.v1.Snapshots/Usage";
const std::string pull_image = image_method("PullImage");

std::string digest(char name) {
  return "sha256:" + std::string(64, name);
}

const std::string config = digest('0');
const std::string manifest = digest('1');
const std::string layer = digest('a');
const std::string layer_ref = "layer-" + layer;
const Reply manifest_text =
    success(field(2, R"({"config":{"digest":")" + config + R"("},"layers":[{"digest":")" + layer +
                         R"(","size":8000000}]})"));

std::string resource(const std::string& type, const std::string& id) {
  return field(1, field(1, id) + field(2, type));
}

std::string ingest(const std::string& ref, Bytes offset = mebibyte) {
  return field(1, field(3, ref) + integer_field(4, offset));
}

struct Blob {
  Bytes size = 0;
  std::map<std::string, std::string> labels;
  bool is_old = false;
};

const Blob manifest_blob{.size = 500,
                         .labels = {{"containerd.io/gc.ref.content.config", config},
                                    {"containerd.io/gc.ref.content.l.0", layer}}};

struct Scripted {
  Scripted() {
    for (const char* method : {"Create", "Delete", "List", "ListResources", "DeleteResource"}) {
      containerd.always(leases + method, success());
    }
    containerd.always(content + "ListStatuses", success());
    containerd.always(content + "Write", success());
    containerd.always(content + "Read", manifest_text);
    containerd.always("/containerd.services.version.v1.Version/Version",
                      success(field(1, "1.7.0")));
    // pulld keeps no partial download on a file system that is nearly full, as /tmp may be.
    containerd.always(image_method("ImageFsInfo"), image_fs_info("/dev/shm"));
    store({{manifest, manifest_blob}});
  }

  void store(const std::map<std::string, Blob>& blobs) {
    containerd.on(content + "Info", [blobs](const RuntimeCallPtr& call) {
      const auto blob = blobs.find(wire::get(call->request, 1));
      if (blob == blobs.end()) return failure(Code::not_found, "not found");
      constexpr std::uint64_t far_future = 4'000'000'000;
      const std::string created_at = integer_field(1, blob->second.is_old ? 1 : far_future);
      return success(field(1, integer_field(2, blob->second.size) + field(3, created_at) +
                                  wire::map_field(5, blob->second.labels)));
    });
  }

  void lease(const std::string& resources) {
    containerd.always(leases + "ListResources", success(resources));
  }

  RuntimeDriver& driver() { return driver_ ? *driver_ : driver_.emplace(containerd.socket()); }

  RuntimeCallPtr await_call(const std::string& method, std::size_t number = 1) {
    driver().await(method, [&] { return containerd.calls(method).size() >= number; });
    return containerd.await_call(method, number);
  }

  // Returns the PullImage of pull 1's next attempt.
  RuntimeCallPtr start(Start how = Start::resuming) {
    const std::size_t number = containerd.pulls().size() + 1;
    driver().start(1, {.image = "app"}, how);
    return await_call(pull_image, number);
  }

  EndedAttempt fail(const RuntimeCallPtr& pull, const std::string& error) {
    pull->answer(failure(Code::unknown, error));
    return driver().await_end(1);
  }

  // One field of each call so far.
  [[nodiscard]] Names asked(const std::string& method, int number) const {
    Names values;
    for (const auto& call : containerd.calls(method))
      values.insert(wire::get(call->request, number));
    return values;
  }

  TempDir dir;
  FakeRuntime containerd{dir / "containerd.sock"};

 private:
  std::optional<RuntimeDriver> driver_;
};

TEST_CASE_METHOD(Scripted, "an attempt's end says what happened, and empties nothing") {
  const RuntimeCallPtr pull = start();
  lease(resource("content", manifest) + resource("ingests", layer_ref));
  containerd.always(content + "ListStatuses", success(ingest(layer_ref)));

  const EndedAttempt end = fail(pull, "failed to copy: unexpected status code https://r.test: 416");
  CHECK(end.outcome == Outcome::bad_range);
  CHECK(end.resolved);
  REQUIRE(end.progress);
  CHECK(end.progress->layers.at(0).offset == mebibyte);
  start();
  CHECK(containerd.calls(content + "Write").empty());
}

TEST_CASE_METHOD(Scripted, "an attempt's end does not wait for a last inspection that hangs") {
  const RuntimeCallPtr pull = start();
  lease(resource("content", manifest));
  const std::string slow = GENERATE(leases + "ListResources", content + "ListStatuses",
                                    content + "Info", content + "Read");
  containerd.hold(slow);
  pull->succeed();

  const EndedAttempt end = driver().await_end(1);
  CHECK(end.outcome == Outcome::success);
  CHECK_FALSE(end.progress);
  for (const auto& call : containerd.calls(slow)) CHECK(call->timeout < std::chrono::seconds{1});
}

TEST_CASE_METHOD(Scripted, "an attempt from zero is sent only once its partial layer is empty") {
  fail(start(), "416");
  // The lease still lists a layer that another pull has finished, and another image has a part of
  // ours under a name of its own.
  lease(resource("ingests", layer_ref) + resource("ingests", "layer-" + digest('b')));
  containerd.always(
      content + "ListStatuses",
      success(ingest(layer_ref) + ingest("layer-named@" + layer) + ingest("layer-" + digest('c'))));
  containerd.hold(content + "Write");

  driver().start(1, {.image = "app"}, Start::from_zero);
  const RuntimeCallPtr write = await_call(content + "Write");
  CHECK_FALSE(driver().inspect(1));
  CHECK(containerd.pulls().size() == 1);
  write->answer(success());
  await_call(pull_image, 2);
  CHECK(asked(content + "Write", 2) == Names{layer_ref});
  CHECK(asked(content + "Write", 4) == Names{layer});
}

TEST_CASE_METHOD(Scripted, "a layer that cannot be emptied does not hold up the attempt") {
  lease(resource("ingests", layer_ref));
  containerd.always(content + "ListStatuses", success(ingest(layer_ref)));
  containerd.always(content + "Write", failure(GENERATE(Code::unavailable, Code::internal), "no"));
  CHECK(start(Start::from_zero)->open());
  CHECK(asked(content + "Write", 2) == Names{layer_ref});
}

TEST_CASE_METHOD(Scripted, "a failed read of the manifest is made again") {
  start();
  lease(resource("content", manifest));
  containerd.always(content + "Read", failure(Code::internal, "input/output error"));
  const Progress unread = driver().inspect(1).value();
  CHECK(unread.visible);
  CHECK_FALSE(unread.sized);

  containerd.always(content + "Read", manifest_text);
  CHECK(driver().inspect(1).value().sized);
}

TEST_CASE_METHOD(Scripted, "inspections go on while containerd measures a snapshot") {
  start();
  store({{manifest, manifest_blob}, {layer, {.size = 8'000'000}}});
  lease(resource("content", manifest) + resource("content", layer) +
        resource("snapshots/overlayfs", "extract-1 " + digest('f')));
  containerd.hold(usage);
  const Progress asking =
      driver().inspect_until(1, [&](const Progress&) { return !containerd.calls(usage).empty(); });

  const Progress waiting = driver().inspect(1).value();
  CHECK(waiting.visible);
  CHECK(waiting.unpacking_bytes_age > asking.unpacking_bytes_age);
  REQUIRE(containerd.calls(usage).size() == 1);
  containerd.await_call(usage)->answer(success(integer_field(1, 700)));
  driver().inspect_until(1, [](const Progress& now) { return now.unpacking_bytes == 700; });
}

TEST_CASE_METHOD(Scripted, "a lease's label says that it is for a pull") {
  start();
  const auto labels = wire::all(containerd.await_call(leases + "Create")->request, 3);
  CHECK(std::count(labels.begin(), labels.end(), field(1, "pulld/purpose") + field(2, "pull")) ==
        1);
}

TEST_CASE_METHOD(Scripted, "a lease that is found at the start is treated as its label says") {
  const auto id = [](int number) { return runtime::make_lease_id("app", number); };
  const auto labelled = [&](int number, const std::string& purpose) {
    return field(1, field(1, id(number)) + wire::map_field(3, {{"pulld/purpose", purpose}}));
  };
  containerd.always(leases + "List",
                    success(field(1, field(1, id(1))) + labelled(2, "pull") +
                            labelled(3, "cleanup") + labelled(4, "of a later release")));
  lease(resource("ingests", layer_ref));
  containerd.always(content + "ListStatuses", success(ingest(layer_ref)));

  driver().await("the adoption", [&] {
    return asked(leases + "ListResources", 1).size() == 2 && driver().metric("pulld_leases") == 2;
  });
  CHECK(asked(leases + "ListResources", 1) == Names{id(1), id(2)});
  CHECK(asked(leases + "Delete", 1) == Names{id(3)});
}

TEST_CASE_METHOD(Scripted, "an idle lease keeps only the layers that its pull downloaded") {
  const std::string older = digest('b');
  const std::string newer = digest('c');
  start();
  store({{manifest, manifest_blob},
         {config, {.size = 100}},
         {older, {.size = 5000, .is_old = true}},
         {newer, {.size = 7000}}});
  lease(resource("content", manifest) + resource("content", config) + resource("content", older) +
        resource("content", newer) + resource("ingests", layer_ref) +
        resource("snapshots/overlayfs", "chain") + resource("images", "app"));
  containerd.always(content + "ListStatuses", success(ingest(layer_ref, 300)));

  driver().release(1, true);
  driver().await("the figure", [&] { return driver().metric("pulld_idle_lease_bytes") > 0; });
  CHECK(driver().metric("pulld_idle_lease_bytes") == 7300);
  Names dropped;
  for (const std::string& one : asked(leases + "DeleteResource", 2))
    dropped.insert(wire::get(one, 1));
  CHECK(dropped == Names{manifest, config, older, "chain", "app"});
  CHECK(containerd.calls(leases + "Delete").empty());
}

}  // namespace
}  // namespace pulld::test

#include "runtime/containerd/tracker.hpp"

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace pulld::runtime {
namespace {

using namespace std::chrono_literals;
using Offsets = std::vector<Bytes>;

constexpr Bytes layer_size = 10 * mebibyte;
constexpr WallTime start = WallTime{} + 1000h;  // Of the pull.
constexpr WallTime earlier = start - 1h;

// Blobs are named by one hexadecimal digit: letters for layers, and numbers for the rest.
std::string digest(char name) {
  return "sha256:" + std::string(64, name);
}

Snapshot committed(char layer) {
  return {"overlayfs", digest(layer)};
}

Snapshot extracting(char layer, const std::string& attempt = "1") {
  return {"overlayfs", "extract-" + attempt + " " + digest(layer)};
}

// containerd as one pull's tracker sees it.
struct Node {
  struct Blob {
    BlobInfo info;
    std::string content;
  };

  void lease_blob(char name, const std::string& content, LayerBlobs labels = LayerBlobs::unknown) {
    store[digest(name)] = {{static_cast<Bytes>(content.size()), labels, now}, content};
    lease.blobs.insert(digest(name));
  }

  void lease_manifest(const std::string& layers, LayerBlobs labels = LayerBlobs::kept,
                      char name = '1') {
    std::string list;
    for (const char layer : layers) {
      list += std::string{list.empty() ? "" : ","} + R"({"digest":")" + digest(layer) +
              R"(","size":)" + std::to_string(layer_size) + "}";
    }
    lease_blob(name, R"({"config":{"digest":")" + digest('0') + R"("},"layers":[)" + list + "]}",
               labels);
  }

  void lease_config() { lease_blob('0', R"({"rootfs":{}})"); }
  void has_layer(char layer, WallTime since = start) {
    store[digest(layer)] = {{.size = layer_size, .created_at = since}, {}};
  }

  void had_part_of(char layer, Bytes offset) {
    ingests[digest(layer)] = {offset, layer_size, earlier, earlier};
    tracker.learn_initial_ingests(ingests);
  }

  void other_fetches(char layer, Bytes offset, Duration idle = {}) {
    const auto known = ingests.find(digest(layer));
    const WallTime started_at = known == ingests.end() ? now : known->second.started_at;
    ingests[digest(layer)] = {offset, layer_size, now - idle, started_at};
  }

  void fetches(char layer, Bytes offset, Duration idle = {}) {
    other_fetches(layer, offset, idle);
    lease.ingests[digest(layer)] = IngestKind::layer;
  }

  void commits(char layer) {
    ingests.erase(digest(layer));
    lease.ingests.erase(digest(layer));
    lease.blobs.insert(digest(layer));
    has_layer(layer);
  }

  scheduler::Progress look(AttemptState state = AttemptState::running) {
    calls = 0;
    tracker.see(lease, std::make_shared<const Ingests>(ingests), state);
    while (answer_questions()) REQUIRE(calls < 100);
    return tracker.report(now);
  }

  bool answer_questions() {
    const auto lookups = tracker.lookups();
    for (const std::string& asked : lookups) {
      ++calls;
      const auto blob = store.find(asked);
      tracker.learn_info(asked,
                         blob == store.end() ? std::nullopt : std::optional{blob->second.info});
    }
    if (!lookups.empty()) return true;
    const auto read = tracker.next_read();
    if (!read) return false;
    ++calls;
    reads.push_back(*read);
    if (reads_fail) {
      tracker.postpone(*read);
    } else {
      tracker.learn_content(*read, store.at(*read).content);
    }
    return true;
  }

  scheduler::Progress first_sized_look() {
    for (int looks = 0; looks < 5; ++looks) {
      if (auto progress = look(); progress.sized) return progress;
    }
    FAIL("never sized");
    return {};
  }

  Tracker tracker{start};
  WallTime now = start + 1min;
  bool reads_fail = false;
  Holdings lease;
  Ingests ingests;
  std::map<std::string, Blob> store;
  int calls = 0;  // In the last look.
  std::vector<std::string> reads;
};

Offsets offsets(const scheduler::Progress& progress) {
  Offsets all;
  for (const auto& layer : progress.layers) all.push_back(layer.offset);
  return all;
}

Offsets inherited(const scheduler::Progress& progress) {
  Offsets all;
  for (const auto& layer : progress.layers) all.push_back(layer.inherited);
  return all;
}

TEST_CASE_METHOD(Node, "a manifest is read in the look that first sees it") {
  CHECK_FALSE(look().sized);
  lease.ingests[digest('1')] = IngestKind::metadata;
  ingests[digest('1')] = {};
  const auto resolving = look();
  CHECK(resolving.fetching_metadata);
  CHECK(resolving.layers.empty());

  lease.ingests.clear();
  lease_manifest("abc");
  has_layer('a');
  const auto sized = look();
  CHECK(sized.sized);
  CHECK_FALSE(sized.fetching_metadata);
  CHECK(sized.committed_blobs == 1);
  CHECK(offsets(sized) == Offsets{layer_size, 0, 0});
  CHECK(sized.layers.at(2).digest == digest('c'));
  CHECK(sized.layers.at(2).size == layer_size);
}

TEST_CASE_METHOD(Node, "an index is read once, and a steady download costs no further call") {
  lease_blob('2', R"({"manifests":[]})");
  CHECK_FALSE(look().sized);
  lease_manifest("ab");
  lease_config();
  CHECK(look().sized);
  CHECK(reads == std::vector{digest('2'), digest('1')});

  fetches('a', mebibyte);
  fetches('b', mebibyte);
  look();
  CHECK(calls == 0);
  commits('a');
  CHECK(offsets(look()) == Offsets{layer_size, mebibyte});
  CHECK(calls == 0);
}

TEST_CASE_METHOD(Node, "a layer's offset counts whoever fetches it") {
  lease_manifest("ab");
  other_fetches('a', 3 * mebibyte, 2s);
  fetches('b', mebibyte, 1500us);
  look();
  const auto progress = look();
  CHECK(offsets(progress) == Offsets{3 * mebibyte, mebibyte});
  CHECK_FALSE(progress.layers[0].ingesting);
  CHECK(progress.layers[1].ingesting);
  CHECK(progress.layers[0].partial);
  CHECK(progress.layers[1].partial);
  CHECK(progress.layers[0].idle == 2s);
  CHECK(progress.layers[1].idle == 1500us);

  fetches('b', mebibyte, -5s);  // The clock was set back.
  CHECK(look().layers[1].idle == 0s);
}

TEST_CASE_METHOD(Node, "another pull's ingest that vanishes was committed or thrown away") {
  lease_manifest("a");
  other_fetches('a', 9 * mebibyte);
  look();
  ingests.clear();
  CHECK(offsets(look()) == Offsets{9 * mebibyte});

  SECTION("its blob appears a moment later") {
    has_layer('a');
    CHECK(offsets(look()) == Offsets{layer_size});
  }
  SECTION("no blob appears") {
    for (int i = 0; i < 3; ++i) look();
    CHECK(offsets(look()) == Offsets{0});
    CHECK(calls == 0);
  }
}

TEST_CASE_METHOD(Node, "where blobs are discarded, the first size leaves out unpacked layers") {
  lease_manifest("abc", LayerBlobs::discarded);
  CHECK_FALSE(look().sized);
  lease_config();
  CHECK_FALSE(look().sized);

  const bool leases_what_it_skips = GENERATE(false, true);
  if (leases_what_it_skips) lease.snapshots = {committed('a'), committed('b')};
  fetches('c', 0);
  const auto progress = first_sized_look();
  CHECK(offsets(progress) == Offsets{layer_size, layer_size, 0});
  CHECK(progress.unpacked_layers == 2);

  commits('c');
  CHECK(look().unpacked_layers == 2);
  lease.snapshots.insert(committed('c'));
  CHECK(look().unpacked_layers == 3);
}

TEST_CASE_METHOD(Node, "a pull that waits for a shared base layer still gets its size") {
  lease_manifest("ab", LayerBlobs::discarded);
  lease_config();
  other_fetches('a', mebibyte);
  CHECK(offsets(first_sized_look()) == Offsets{mebibyte, 0});
}

TEST_CASE_METHOD(Node, "a manifest that is labelled late is asked about again") {
  lease_manifest("a", LayerBlobs::unknown);
  CHECK_FALSE(look().sized);
  lease_manifest("a", LayerBlobs::kept);
  CHECK(look().sized);
}

TEST_CASE_METHOD(Node, "ingests that open out of order do not pass for unpacked layers") {
  lease_manifest("ab");
  look();
  fetches('b', 0);
  CHECK(offsets(look()) == Offsets{0, 0});
  fetches('a', 0);
  CHECK(offsets(look()) == Offsets{0, 0});
}

TEST_CASE_METHOD(Node, "a layer that occurs twice is listed once") {
  lease_manifest("aba");
  CHECK(look().layers.size() == 2);
  commits('a');
  commits('b');
  lease.snapshots = {committed('a'), committed('b'), committed('c')};
  CHECK(look().unpacked_layers == 2);
}

TEST_CASE_METHOD(Node, "the report follows a tag that moves between attempts") {
  lease_manifest("ab");
  commits('a');
  fetches('b', mebibyte);
  lease.snapshots = {committed('a')};
  look();

  lease_manifest("cd", LayerBlobs::kept, '3');
  fetches('c', 2 * mebibyte);
  const auto moved = look();
  CHECK(offsets(moved) == Offsets{2 * mebibyte, 0});
  CHECK(moved.unpacked_layers == 0);

  fetches('b', 3 * mebibyte);
  CHECK(offsets(look()) == Offsets{layer_size, 3 * mebibyte});
}

TEST_CASE_METHOD(Node, "without a readable manifest the ingests are the layers") {
  lease_blob('1', "{ schema 1, say");
  fetches('a', mebibyte);
  other_fetches('b', mebibyte);
  const auto progress = look();
  CHECK_FALSE(progress.sized);
  CHECK(offsets(progress) == Offsets{mebibyte});
  CHECK(progress.layers[0].size == layer_size);
  CHECK(progress.layers[0].ingesting);

  commits('a');
  CHECK(offsets(look()) == Offsets{layer_size});
  CHECK(reads == std::vector{digest('1')});
}

TEST_CASE_METHOD(Node, "a blob too large for a manifest is not read") {
  has_layer('a');
  lease.blobs.insert(digest('a'));
  look();
  CHECK(reads.empty());
}

TEST_CASE_METHOD(Node, "a snapshot is worth measuring once its layer has arrived") {
  lease_manifest("a");
  fetches('a', mebibyte);
  lease.snapshots = {extracting('a', "9")};
  look();
  CHECK_FALSE(tracker.unpacking());

  commits('a');
  look();
  CHECK(tracker.unpacking() == extracting('a', "9"));
  tracker.learn_usage(extracting('a', "9"), 700, now);
  CHECK(look().unpacking_bytes == 700);

  lease.snapshots.insert(extracting('a', "2"));  // A later attempt's.
  CHECK(look().unpacking_bytes == 0);
  CHECK(tracker.unpacking() == extracting('a', "2"));

  lease.snapshots = {extracting('a', "9"), committed('a')};
  CHECK(look().unpacked_layers == 1);
  CHECK_FALSE(tracker.unpacking());
}

TEST_CASE_METHOD(Node, "the figure for an unpack says how old it is") {
  lease_manifest("a");
  fetches('a', mebibyte);
  lease.snapshots = {extracting('a')};
  look();
  now += 1min;
  commits('a');
  CHECK(look().unpacking_bytes_age == 0s);
  now += 7s;
  CHECK(look().unpacking_bytes_age == 7s);
  tracker.learn_usage(extracting('a'), 700, now - 2s);
  CHECK(look().unpacking_bytes_age == 2s);
}

TEST_CASE_METHOD(Node, "bytes from before the pull are inherited, also once their layer is whole") {
  has_layer('a', earlier);
  had_part_of('b', 3 * mebibyte);
  lease_manifest("abc");
  lease.blobs.insert(digest('a'));
  fetches('b', 5 * mebibyte);
  fetches('c', mebibyte);
  const Offsets before{layer_size, 3 * mebibyte, 0};
  CHECK(inherited(look()) == before);

  commits('b');
  commits('c');
  const auto whole = look();
  CHECK(inherited(whole) == before);
  CHECK_FALSE(whole.layers[1].partial);
}

TEST_CASE_METHOD(Node, "a partial layer that starts again has inherited nothing") {
  had_part_of('a', 3 * mebibyte);
  lease_manifest("a");
  look();
  const bool emptied_by_pulld = GENERATE(true, false);
  CAPTURE(emptied_by_pulld);
  if (emptied_by_pulld) {
    tracker.learn_emptied(digest('a'));
  } else {
    ingests.clear();
  }
  fetches('a', 4 * mebibyte);
  CHECK(inherited(look()) == Offsets{0});
}

TEST_CASE_METHOD(Node, "one look after a success accounts for every byte") {
  had_part_of('b', mebibyte);
  lease_blob('2', R"({"manifests":[]})");
  lease_manifest("abc", GENERATE(LayerBlobs::kept, LayerBlobs::discarded));
  lease_config();
  commits('b');
  commits('c');
  const auto progress = look(AttemptState::succeeded);
  CHECK(progress.sized);
  CHECK(offsets(progress) == Offsets{layer_size, layer_size, layer_size});
  CHECK(inherited(progress) == Offsets{layer_size, mebibyte, 0});
  CHECK(reads == std::vector{digest('1')});
}

TEST_CASE_METHOD(Node, "a manifest that could not be read is read in the next look") {
  lease_manifest("a");
  reads_fail = true;
  CHECK_FALSE(look().sized);
  reads_fail = false;
  CHECK(look().sized);
}

TEST_CASE_METHOD(Node, "of two manifests that show in one look, the newer one counts") {
  lease_manifest("abc", LayerBlobs::kept, '3');
  now += 1s;
  lease_manifest("d");
  const auto progress = look();
  REQUIRE(progress.layers.size() == 1);
  CHECK(progress.layers[0].digest == digest('d'));
}

TEST_CASE_METHOD(Node,
                 "an index with several manifests for the node shows its downloads, but no size") {
  const auto listed = [](char name) { return R"({"size":1,"digest":")" + digest(name) + R"("})"; };
  lease_blob('9', R"({"manifests":[)" + listed('1') + "," + listed('2') + "]}");
  lease_manifest("ab", LayerBlobs::kept, '1');
  lease_manifest("cd", LayerBlobs::kept, '2');
  lease_config();
  fetches('a', mebibyte);
  fetches('c', 2 * mebibyte);
  const scheduler::Progress progress = look();
  CHECK(progress.visible);
  CHECK_FALSE(progress.sized);
  CHECK(offsets(progress) == Offsets{mebibyte, 2 * mebibyte});

  commits('a');
  commits('c');
  CHECK_FALSE(look().visible);
}

TEST_CASE_METHOD(Node, "an unpack that its snapshotter does not count stays unmeasured") {
  const std::string snapshotter = GENERATE("overlayfs", "erofs");
  const Snapshot snapshot{snapshotter, extracting('a').key};
  lease_manifest("a");
  lease_config();
  commits('a');
  lease.snapshots.insert(snapshot);
  look();
  now += 10min;
  tracker.learn_usage(snapshot, 0, now);
  CHECK(look().unpacking_bytes_age == (snapshotter == "erofs" ? 10min : 0min));
}

}  // namespace
}  // namespace pulld::runtime

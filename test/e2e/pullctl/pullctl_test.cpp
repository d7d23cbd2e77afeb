// What pullctl can only show with a real containerd behind pulld.

#include <nlohmann/json.hpp>

#include "support/catch.hpp"
#include "support/node/isolate.hpp"
#include "support/node/node.hpp"

namespace pulld::test {
namespace {

using nlohmann::json;

const std::string login = "bWU6aHVudGVyMg==";  // me:hunter2

json pulls_in(const Pulld& pulld, const std::string& report) {
  return json::parse(run(pulld.ctl({report, "-o", "json"})).out).at("pulls");
}

Output pull_with_auth(const Pulld& pulld, const std::string& image, const std::string& auth,
                      std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.begin(), {"pull", "--docker-config", "-", image});
  Command command = pulld.ctl(arguments);
  command.input = json{{"auths", {{image.substr(0, image.find('/')), {{"auth", auth}}}}}}.dump();
  return run(command);
}

std::string add_private(Registry& registry, const std::string& version) {
  return registry.add(
      {.name = "private", .content = {own_layers(version, megabyte)}, .login = "me:hunter2"});
}

TEST_CASE("status tells a hung pull, and how far it came, and the report has its figures") {
  if (!have_node("pullctl status on containerd")) return left_out();
  Registry registry;
  Node node;
  node.trust(registry.host());
  Pulld& pulld = node.start_pulld();
  const std::string image = registry.add(sized_image("app", 20 * megabyte));
  const Bytes size = registry.image("app").payload_bytes;

  // Bytes that arrive before pulld's first look count as having been on the node.
  registry.close_gate("app");
  const Call call = pulld.client().pull({.image = image});
  pulld.wait_for_log("pull sized");
  registry.close_gate("app", 0.5);
  json pull;
  REQUIRE(eventually([&] {
    pull = pulls_in(pulld, "status")[0];
    return pull["reason"] == "no_bytes" && pull["doneBytes"].get<Bytes>() > size / 4;
  }));
  CHECK(pull["state"].get<std::string>() == "stalled");
  CHECK(pull["totalBytes"].get<Bytes>() == size);
  CHECK(pull["doneBytes"].get<Bytes>() <= registry.traffic("app").layer_bytes);
  CHECK_THAT(pull["explanation"].get<std::string>(), contains("no bytes for "));

  const Call joined = pulld.client().pull({.image = image, .pod_name = "second"});
  pulld.wait_for_log("caller joined");
  registry.open_gate("app");
  CHECK(call.wait().ok());
  CHECK(joined.wait().ok());
  CHECK(pulls_in(pulld, "history")[0]["downloadedBytes"].get<Bytes>() == size);

  const std::string unwanted = registry.add(sized_image("unwanted", 5 * megabyte));
  registry.close_gate("unwanted");
  const Call cancelled = pulld.client().pull({.image = unwanted});
  REQUIRE(eventually([&] { return pulls_in(pulld, "status")[0]["totalBytes"].is_number(); }));
  run(pulld.ctl({"cancel", unwanted}));
  cancelled.wait();

  const json report = json::parse(run(pulld.ctl({"report", "-o", "json"})).out)["modes"][0];
  CHECK(report["calls"].dump() == R"({"cancelled":1,"failed":0,"refused":0,"served":2})");
  CHECK(report["stalls"]["survived"].get<int>() >= 1);
  CHECK(report["waitedSeconds"]["downloading"].get<double>() > 0);
  CHECK(report["savedByMerging"]["bytes"].get<Bytes>() == size);
  CHECK(report["savedByCancelling"]["bytes"].get<Bytes>() ==
        registry.image("unwanted").payload_bytes);
  CHECK(pulld.metric("pulld_saved_bytes_total", "merging") == static_cast<double>(size));
}

TEST_CASE("a Docker config's login works, and containerd's echo of a malformed one is hidden") {
  if (!have_node("pullctl pull on containerd")) return left_out();
  Registry registry;
  Node node;
  node.trust(registry.host());
  const Pulld& pulld = node.start_pulld();
  const std::string image = add_private(registry, "first");

  const Output malformed = pull_with_auth(pulld, image, "aHVudGVyMg==");  // hunter2
  CHECK(malformed.status == 1);
  CHECK_THAT(malformed.err, contains("invalid decoded auth"));
  pulld.wait_for_log("pull failed");
  CHECK_THAT(malformed.err + pulld.log() + pulls_in(pulld, "history").dump(), !contains("hunter2"));

  CHECK(pull_with_auth(pulld, image, login).out ==
        image + " " + registry.image("private").id + "\n");
}

TEST_CASE("warm succeeds once the pre-pull is there, and lists what is pinned") {
  if (!have_node("pullctl warm on containerd")) return left_out();
  Registry registry;
  Node node;
  node.trust(registry.host());
  const std::string image = registry.add(sized_image("base", megabyte));
  registry.close_gate("base");
  const Pulld pulld{
      {.runtime_socket = node.runtime_socket(),
       .config = "prePullImages: ['" + image + "']\npinnedImages: ['" + image + "']"}};
  CHECK(run(pulld.ctl({"warm"})).status == 1);

  registry.open_gate("base");
  REQUIRE(eventually([&] { return run(pulld.ctl({"warm"})).status == 0; }));
  const json report = json::parse(run(pulld.ctl({"warm", "-o", "json"})).out);
  CHECK(report["warm"].get<bool>());
  CHECK_THAT(report["pins"][0]["images"].dump(), contains(image));
}

TEST_CASE("an image pulled with credentials is kept private, unless it is for all pods") {
  if (!have_node("pullctl pull on containerd")) return left_out();
  Registry registry;
  Node node;
  node.trust(registry.host());
  const Pulld& pulld = node.start_pulld();
  const std::string image = add_private(registry, "first");

  const Output kept = pull_with_auth(pulld, image, login, {"-o", "json"});
  CHECK_THAT(kept.err, contains(image + ": kept private"));
  CHECK(json::parse(kept.out)["pulls"][0]["keptPrivate"].get<bool>());
  CHECK(eventually([&] { return !node.runtime().has_image(image); }));

  const Bytes fetched = registry.traffic("private").layer_bytes;
  CHECK_THAT(pull_with_auth(pulld, image, login, {"--for-all-pods"}).err,
             contains(image + ": every pod on this node can use it"));
  CHECK(node.runtime().has_image(image));
  CHECK(registry.traffic("private").layer_bytes == fetched);

  // To keep the tag's new image private would leave the node without that tag.
  const std::string first_id = registry.image("private").id;
  add_private(registry, "second");
  const Output again = pull_with_auth(pulld, image, login);
  CHECK(again.out == image + " " + first_id + "\n");
  CHECK_THAT(again.err, contains("the node has it already, so it is not kept private"));
  CHECK(node.runtime().has_image(image));
}

}  // namespace
}  // namespace pulld::test

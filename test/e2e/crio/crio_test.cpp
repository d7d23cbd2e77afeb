// pulld in front of CRI-O: the real one if it is on PATH, and otherwise the fake.

#include "support/node/crio.hpp"

#include <sys/mount.h>

#include "support/catch.hpp"
#include "support/fake_runtime.hpp"
#include "support/fake_watch.hpp"
#include "support/node/isolate.hpp"
#include "support/pulld.hpp"

namespace pulld::test {
namespace {

const std::string serial = "serializeImagePulls: true\n";
const std::string unlimited = "serializeImagePulls: false\n";

// A mount that lasts as long as this object.
class Mount {
 public:
  Mount(Path folder, const char* type, const std::string& options) : folder_{std::move(folder)} {
    checked(::mount(type, folder_.c_str(), type, 0, options.c_str()), "mount " + folder_.string());
  }
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount() { ::umount2(folder_.c_str(), MNT_DETACH); }

 private:
  Path folder_;
};

// Changes to /etc last as long as this object. It starts without /etc/containers.
class PrivateEtc {
 public:
  PrivateEtc() { std::filesystem::remove_all("/etc/containers"); }

 private:
  TempDir upper_;
  TempDir work_;
  Mount mount_{
      "/etc", "overlay",
      "lowerdir=/etc,upperdir=" + upper_.path().string() + ",workdir=" + work_.path().string()};
};

struct Rig {
  enum class Folder { shared, hidden };

  explicit Rig(const std::string& config, Folder folder = Folder::shared, Bytes room = gibibyte)
      : mount{temporary.path(), "tmpfs", "size=" + std::to_string(room)},
        crio{registry,
             {dir / "crio.sock", temporary.path(),
              folder == Folder::shared ? temporary.path() : elsewhere.path()}},
        pulld{{.runtime_socket = dir / "crio.sock", .config = config}} {
    pulld.wait_for_log("connected to the runtime");
  }

  Call pull(const std::string& name, const std::string& pod_namespace = "default") {
    return pulld.client().pull({.image = registry.reference(name), .pod_namespace = pod_namespace});
  }

  void check_pulled(const Call& call) const {
    const bool answered = eventually([&] { return call.done(); });
    INFO(tail(pulld.log_file()));
    REQUIRE(answered);
    CHECK(call.wait().error.empty());
  }

  [[nodiscard]] std::string status() const { return run(pulld.ctl({"status", "-o", "json"})).out; }
  [[nodiscard]] double attempts() const { return pulld.metric("pulld_attempts_total"); }

  TempDir dir;
  TempDir temporary;
  TempDir elsewhere;
  Mount mount;
  Registry registry;
  Crio crio;
  Pulld pulld;
};

TEST_CASE("a healthy image gets past more stuck ones than may run, and none of them fails") {
  if (!have_node("CRI-O")) return left_out();
  const Fault fault = GENERATE(Fault::stall, Fault::mute, Fault::trickle);
  CAPTURE(fault);
  Rig rig{serial + "maxSlowPulls: 1\nslowPullThreshold: 1h\n"};
  rig.registry.add(sized_image("stuck", 6 * megabyte, fault));
  rig.registry.add(sized_image("healthy", megabyte));
  const std::vector stuck{rig.pull("stuck", "a"), rig.pull("stuck", "b"), rig.pull("stuck", "c")};
  wait_for("two stuck pulls", [&] { return rig.attempts() >= 2; });

  rig.check_pulled(rig.pull("healthy"));
  for (const Call& call : stuck) CHECK_FALSE(call.done());
}

TEST_CASE("a dead connection is replaced") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{serial};
  rig.registry.add(sized_image("app", 6 * megabyte, Fault::stall_once));
  rig.check_pulled(rig.pull("app"));
  CHECK(rig.pulld.metric("pulld_pauses_total", R"(reason="reconnect")") == 1);
}

TEST_CASE("the status has the bytes of each pull, and a stranger's folder changes nothing") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{unlimited};
  write_file(rig.temporary / "container_images_storage1/1", std::string(5 * megabyte, 'x'));
  rig.registry.add(sized_image("small", 4 * megabyte));
  rig.registry.add(sized_image("large", 16 * megabyte));
  for (const char* name : {"small", "large"}) rig.registry.close_gate(name, 0.5);
  const std::vector calls{rig.pull("small"), rig.pull("large")};

  const auto shows = [&rig](const std::string& name) {
    const std::string status = rig.status();
    const std::string key = "\"doneBytes\": ";
    const auto at = status.find(key, status.find(rig.registry.reference(name)));
    const Bytes done = at == std::string::npos ? 0 : std::stol(status.substr(at + key.size()));
    return std::abs(done - rig.registry.image(name).payload_bytes / 2) < megabyte / 2;
  };
  CHECK(eventually([&] { return shows("small") && shows("large"); }));
  for (const char* name : {"small", "large"}) rig.registry.open_gate(name);
  for (const Call& call : calls) rig.check_pulled(call);
  CHECK(rig.pulld.metric("pulld_downloaded_bytes_total") >= 20 * megabyte);
}

TEST_CASE("a slow pull is not restarted, though stuck ones take every other place") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{serial + "maxSlowPulls: 1\nslowPullThreshold: 1s\n"};
  rig.registry.add(sized_image("slow", 40 * megabyte));
  rig.registry.limit_rate("slow", megabyte / 2);
  const Call slow = rig.pull("slow");
  wait_for("the slow pull", [&] { return rig.registry.traffic("slow").layer_bytes > 0; });
  rig.registry.add(sized_image("stuck", megabyte, Fault::mute));
  const std::vector stuck{rig.pull("stuck", "a"), rig.pull("stuck", "b")};

  wait_for("a pause", [&] { return rig.pulld.metric("pulld_pauses_total") > 0; });
  rig.registry.limit_rate("slow", 0);
  rig.check_pulled(slow);
  CHECK(rig.registry.traffic("slow").layer_requests == 2);
}

TEST_CASE("a folder that pulld cannot see is reported, and costs no pull anything") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{serial, Rig::Folder::hidden};
  rig.registry.add(sized_image("app", 4 * megabyte));
  rig.registry.close_gate("app", 0.5);
  const Call call = rig.pull("app");

  rig.pulld.wait_for_log("PrivateTmp");
  CHECK(rig.pulld.metric("pulld_runtime_shows_progress") == 0);
  rig.registry.open_gate("app");
  rig.check_pulled(call);
  CHECK(rig.attempts() == 1);
}

TEST_CASE("an error that may pass is retried, unless the login was for one attempt") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{serial};
  rig.registry.add(sized_image("public", megabyte));
  // The second request is that for an artifact.
  rig.registry.refuse("public", Step::manifest, {503, 2});
  rig.check_pulled(rig.pull("public"));
  const double attempts = rig.attempts();
  CHECK(attempts > 1);

  ImageSpec image = sized_image("private", megabyte, Fault::unavailable);
  image.login = "me:secret";
  rig.registry.add(image);
  rig.crio.leave_login("private", image.login);
  CHECK_THAT(rig.pull("private").wait().error, contains("HTTP status: 503"));
  CHECK(rig.attempts() == attempts + 1);

  rig.registry.set_fault("private", Fault::none);
  rig.crio.leave_login("private", image.login);
  rig.check_pulled(rig.pull("private"));
}

TEST_CASE("promise 9: a fetch ahead uses no pod's login, and passes no signature policy by") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{unlimited};
  rig.crio.add_strict_policy("strict");
  ImageSpec image = sized_image("private", megabyte);
  image.login = "me:secret";
  rig.registry.add(image);
  rig.registry.add(sized_image("unsigned", megabyte));
  rig.registry.add(sized_image("public", megabyte));
  rig.crio.leave_login("private", image.login);

  FakeWatch watch{rig.pulld.socket(), {{"me", "secret", true}}};
  REQUIRE(rig.pulld.client().answers());
  watch.tell({"checked", {rig.registry.reference("unsigned")}, "strict"});
  watch.tell({"pod", {rig.registry.reference("private"), rig.registry.reference("public")}});
  const auto finished = [&](const std::string& result) {
    return rig.pulld.metric("pulld_fetches_ahead_finished_total", "result=\"" + result + "\"");
  };
  REQUIRE(eventually([&] { return finished("success") + finished("error") == 2; }));
  CHECK(finished("success") == 1);
  CHECK(rig.registry.traffic("unsigned").requests == 0);
  CHECK(rig.registry.traffic("private").refusals > 0);
  // The login is still there for the kubelet's call.
  rig.check_pulled(rig.pull("private"));
}

TEST_CASE("a stuck pull that has lost its login is not told of a refusal") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{serial + "imagePullProgressTimeout: 8s\n"};
  ImageSpec image = sized_image("private", 4 * megabyte, Fault::stall_once);
  image.login = "me:secret";
  rig.registry.add(image);
  rig.crio.leave_login("private", image.login);
  CHECK_THAT(rig.pull("private").wait().error, contains("its login works only once"));
  CHECK(rig.registry.traffic("private").refusals == 0);
}

TEST_CASE("CRI-O's own tries after a 429 are not repeated") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{serial};
  rig.registry.add(sized_image("app", megabyte, Fault::too_many_requests));
  CHECK_THAT(rig.pull("app").wait().error, contains("StatusCode: 429"));
  CHECK(rig.attempts() == 1);
}

TEST_CASE("pulls that fill the temporary folder together are run again, each alone") {
  if (!have_node("CRI-O")) return left_out();
  Rig rig{unlimited, Rig::Folder::shared, 20 * megabyte};
  std::vector<Call> calls;
  for (const char* name : {"a", "b", "c"}) {
    rig.registry.add(sized_image(name, 12 * megabyte));
    rig.registry.close_gate(name);
    calls.push_back(rig.pull(name));
  }
  wait_for("all three", [&] { return rig.attempts() == 3; });
  rig.registry.limit_link(20 * megabyte);
  for (const char* name : {"a", "b", "c"}) rig.registry.open_gate(name);
  for (const Call& call : calls) rig.check_pulled(call);
  CHECK(rig.pulld.metric("pulld_retries_total", R"(cause="disk_full")") > 0);

  rig.registry.add(sized_image("huge", 24 * megabyte));
  const double attempts = rig.attempts();
  CHECK_THAT(rig.pull("huge").wait().error, contains("no space left on device"));
  CHECK(rig.attempts() == attempts + 1);
}

TEST_CASE("the image policy judges a short name by where registries.conf sends it") {
  if (!have_node("CRI-O")) return left_out();
  const PrivateEtc etc;
  Rig rig{R"(imagePolicy: [{name: official, allow: ["docker.io/library/*", "*/tool"]}])"};
  write_file("/etc/containers/registries.conf", rig.crio.registries_conf());
  for (const char* name : {"miner", "tool"}) rig.registry.add(sized_image(name, megabyte));

  CHECK_THAT(rig.pulld.client().pull({.image = "miner:v1"}).wait().error,
             contains(rig.registry.reference("miner") + " is not on the allow list"));
  CHECK(rig.registry.traffic("miner").requests == 0);
  rig.check_pulled(rig.pulld.client().pull({.image = "tool:v1"}));
}

TEST_CASE("a short name is not taken for Docker Hub's while CRI-O has yet to tell its name") {
  if (!have_node("CRI-O")) return left_out();
  const PrivateEtc etc;
  const TempDir dir;
  FakeRuntime slow{dir / "crio.sock"};
  slow.hold("/runtime.v1.RuntimeService/Version");
  slow.let_pulls_succeed();
  Pulld pulld{{.runtime_socket = slow.socket(),
               .config = "imagePolicy: [{name: official, allow: ['docker.io/library/*']}]"}};
  pulld.wait_for_log("connected to the runtime");
  CHECK_THAT(pulld.client().pull({.image = "app"}).wait().error, contains("registries.conf"));
}

}  // namespace
}  // namespace pulld::test

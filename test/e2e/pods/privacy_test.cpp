// Fetching ahead gives no pod anything: the kubelet lets every pod use an image that it finds on
// the node and did not pull itself, so it must never find one that a pod's secret has fetched.

#include <atomic>
#include <thread>

#include "e2e/pods/rig.hpp"

namespace pulld::test {
namespace {

// Asks pulld for an image without a pause, in each way that the kubelet can.
class Lookout {
 public:
  Lookout(Rig& rig, const std::string& image)
      : client_{rig.pulld.socket()},
        id_{rig.registry.image(image).id},
        names_{rig.registry.reference(image), id_, id_.substr(id_.find(':') + 1, 12),
               rig.registry.host() + '/' + image + '@' + rig.registry.image(image).root->digest},
        thread_{[this](const std::stop_token& stop) {
          while (!stop.stop_requested()) look();
        }} {}

  // Returns once pulld has answered a whole round that began after this call.
  void await_round() const {
    const int enough = rounds_ + 2;
    wait_for("pulld to answer", [&] { return rounds_ >= enough; });
  }

  [[nodiscard]] int sightings() const { return sightings_; }

 private:
  void look() {
    bool all_answered = ask("ListImages", "");
    for (const std::string& name : names_) all_answered &= ask("ImageStatus", image_request(name));
    if (all_answered) ++rounds_;
  }

  bool ask(const std::string& method, const std::string& request) {
    const Reply reply =
        client_.call(image_method(method), request, {.timeout = std::chrono::seconds{5}});
    if (reply.ok() && reply.body().find(id_) != std::string::npos) ++sightings_;
    return reply.ok();
  }

  CriClient client_;
  std::string id_;
  std::vector<std::string> names_;
  std::atomic<int> rounds_ = 0;
  std::atomic<int> sightings_ = 0;
  std::jthread thread_;  // Last, so that it ends first.
};

// A private image whose layers stop half-way until its gate is opened.
std::string add_gated_image(Rig& rig) {
  std::string image = rig.add_image("app", 8 * megabyte, team_login);
  rig.registry.close_gate(image, 0.5);
  return image;
}

void await_gate(Rig& rig, const std::string& image) {
  wait_for("half of " + image, [&] { return rig.registry.traffic(image).held > 0; });
}

// The worst moment lasts milliseconds: containerd has made the image's record, and pulld has not
// removed it. This holds pulld there with SIGSTOP.
void freeze_with_record(Rig& rig, const std::string& image) {
  await_gate(rig, image);
  rig.pulld.process().signal(SIGSTOP);
  rig.registry.open_gate(image);
  wait_for("the record of " + image,
           [&] { return rig.node.runtime().has_image(rig.registry.reference(image)); });
}

bool leaves_containerd(Rig& rig, const std::string& image) {
  return eventually([&] { return !rig.containerd_has(image); });
}

void check_stranger_is_refused(Rig& rig, const std::string& name, const std::string& image) {
  CAPTURE(name);
  const PodName stranger = rig.cluster.create_pod(
      {.name = name, .pod_namespace = rig.elsewhere, .images = {rig.registry.reference(image)}});
  wait_for("the kubelet's verdict", [&] {
    return rig.runs(stranger) ||
           rig.events_text(stranger).find("ErrImagePull") != std::string::npos;
  });
  CHECK_FALSE(rig.runs(stranger));
}

TEST_CASE("a pod without the secret cannot run a fetched image, before or after its owner") {
  if (!have_cluster("the privacy of a fetch")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 4 * megabyte, team_login);
  const PodName owner = rig.cluster.create_pod(rig.held_pod("owner", app));
  rig.await_result(app);
  CHECK_FALSE(rig.pulld_shows(app));
  CHECK(leaves_containerd(rig, app));
  check_stranger_is_refused(rig, "early", app);

  rig.release_init();
  REQUIRE(rig.starts(owner));
  CHECK(rig.pulld_shows(app));
  check_stranger_is_refused(rig, "late", app);
}

TEST_CASE("a pod that is deleted as its fetch ends leaves no image") {
  if (!have_cluster("the privacy of a deleted pod's fetch")) return left_out();
  Rig rig;
  const std::string app = add_gated_image(rig);
  const PodName owner = rig.cluster.create_pod(rig.held_pod("owner", app));
  const Lookout lookout{rig, app};
  REQUIRE(rig.starts(owner, "init-0"));
  freeze_with_record(rig, app);

  rig.cluster.delete_pod(owner);
  rig.pulld.process().signal(SIGCONT);
  wait_for("the pod's end", [&] { return !rig.cluster.has_pod(owner); });
  CHECK(leaves_containerd(rig, app));
  lookout.await_round();
  CHECK(lookout.sightings() == 0);
}

// After pullctl setup --undo, the kubelet asks containerd itself.
TEST_CASE("pulld leaves no fetched image in containerd when it is stopped") {
  if (!have_cluster("the privacy of a fetch without pulld")) return left_out();
  Rig rig;
  const std::string app = add_gated_image(rig);
  REQUIRE(rig.starts(rig.cluster.create_pod(rig.held_pod("owner", app)), "init-0"));
  freeze_with_record(rig, app);

  rig.pulld.process().signal(SIGTERM);
  CHECK(rig.pulld.stop(SIGCONT) == 0);
  CHECK_FALSE(rig.containerd_has(app));
}

TEST_CASE("pulld shows a fetched image at no instant, whenever either program is killed") {
  if (!have_cluster("the privacy of a fetch across crashes")) return left_out();
  Rig rig;
  const std::string app = add_gated_image(rig);
  const Lookout lookout{rig, app};
  const PodName owner = rig.cluster.create_pod(rig.held_pod("owner", app));
  REQUIRE(rig.starts(owner, "init-0"));
  const auto crash_pulld = [&] {
    rig.pulld.stop(SIGKILL);
    rig.pulld.start();
    lookout.await_round();
  };

  await_gate(rig, app);
  rig.node.start_watch();
  const int resolves = rig.registry.traffic(app).resolves;
  crash_pulld();
  wait_for("the fetch to resume", [&] { return rig.registry.traffic(app).resolves > resolves; });

  // pulld wakes up to the record alone, with nobody to tell it whose image that is.
  freeze_with_record(rig, app);
  rig.node.kill_watch();
  rig.pulld.stop(SIGKILL);
  REQUIRE(rig.containerd_has(app));
  // These die before, during or after the clean-up.
  for (int i = 0; i < 5; ++i) {
    rig.pulld.start();
    std::this_thread::sleep_for(i * i * std::chrono::milliseconds{2});
    rig.pulld.stop(SIGKILL);
  }
  rig.pulld.start();
  lookout.await_round();
  CHECK(leaves_containerd(rig, app));

  for (int i = 0; i < 3; ++i) {
    rig.node.start_watch();
    wait_for("pulld-watch", [&] { return rig.node.is_watched(); });
    crash_pulld();
  }
  CHECK(leaves_containerd(rig, app));
  check_stranger_is_refused(rig, "stranger", app);
  CHECK(lookout.sightings() == 0);

  rig.release_init();
  CHECK(rig.starts(owner));
  CHECK(eventually([&] { return lookout.sightings() > 0; }));
}

TEST_CASE("another name of a fetched image stays with the pod that uses it") {
  if (!have_cluster("a fetch of an image that has two names")) return left_out();
  Rig rig;
  const std::string app = rig.add_image("app", 4 * megabyte, team_login);
  const std::string twin = "twin-of-" + app;
  const std::string twin_name =
      rig.registry.add({.name = twin,
                        .content = {.layers = own_layers(app, 4 * megabyte), .runnable = true},
                        .login = team_login});
  REQUIRE(rig.registry.image(twin).id == rig.registry.image(app).id);
  const auto start_user = [&] {
    REQUIRE(rig.starts(rig.cluster.create_pod(rig.pod("user", twin))));
  };

  const bool user_first = GENERATE(true, false);
  CAPTURE(user_first);
  if (user_first) start_user();
  const PodName owner = rig.cluster.create_pod(rig.held_pod("owner", app));
  rig.await_result(app);
  if (!user_first) start_user();
  rig.cluster.delete_pod(owner);
  wait_for("the pod's end", [&] { return !rig.cluster.has_pod(owner); });

  rig.node.collect_garbage();
  CHECK(rig.pulld.client().has_image(twin_name));
  CHECK(rig.pulld.client().has_image(rig.registry.image(twin).id));
  CHECK(rig.node.image_records().contains(twin_name));
  check_stranger_is_refused(rig, "stranger", app);
}

}  // namespace
}  // namespace pulld::test

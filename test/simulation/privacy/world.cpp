#include "world.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace pulld::simulation {
namespace {

using privacy::Secrecy;

constexpr double busy_until = 40;
constexpr double end_of_time = 400;

class World {
 public:
  World(std::uint64_t seed, const Daemon::Faults& faults) : dice_{seed}, faults_{faults} {
    if (dice_.chance(0.3)) faults_.failure_chance = 0.1;
    // Some images have two names, and some repositories two images.
    for (const char* name : {"r/a:1", "r/a:2", "r/a@x", "r/b:1", "r/b:2"}) {
      registry_[name] = std::string{name}.ends_with("x") ? "x" : dice_.one_of({"x", "y", "z"});
    }
    registry_["r/open:1"] = "open";
    start();
    repeat(dice_.log_uniform(0.2, 3), [this] { pull(); });
    repeat(dice_.log_uniform(1, 30), [this] { kill(); });
    repeat(dice_.log_uniform(2, 30), [this] { collect_garbage(); });
    repeat(20, [this] { registry_["r/a:1"] = "moved" + std::to_string(++moves_); });
    repeat(0.02, [this] { look(); });
    agenda_.at(busy_until + 60, [this] { kill(); });  // It adopts what earlier lives wrote late.
  }

  PrivacyRun run() {
    while (agenda_.next() < end_of_time) {
      agenda_.advance_to(agenda_.next());
      agenda_.run_next();
    }
    require(agenda_.next() == never && daemon_->guard.at_rest(), "the guard never came to rest");
    require(runtime_.marks.empty(), "a mark was left");
    for (const privacy::Image& image : runtime_.images()) {
      require(was_open(image.id, agenda_.now()), "a private image was left on the node");
    }
    return run_;
  }

 private:
  void require(bool kept, const char* promise) {
    if (!kept) run_.broken.insert(promise);
  }

  void repeat(double mean_gap, const std::function<void()>& task) {
    agenda_.after(dice_.uniform(0, 2 * mean_gap), [this, mean_gap, task] {
      if (agenda_.now() > busy_until) return;
      if (daemon_) task();
      repeat(mean_gap, task);
    });
  }

  void start() {
    daemon_ = std::make_shared<Daemon>(agenda_, dice_, runtime_, faults_, [this](const auto& id) {
      require(!runtime_.used.contains(id), "an image that a container uses was removed");
      require(!published_in_this_life_.contains(id), "a published image was removed");
    });
    if (faults_.pulls_before_adopting) daemon_->guard.end_adoption();
    runtime_.later([this, adopt = daemon_->if_alive([this](const auto& marks) {
      adopt_all(marks);
    })] { runtime_.later([adopt, marks = runtime_.marks] { adopt(marks); }); });
    // The kubelet's next calls are waiting already.
    for (int i = 0; i < 3 && agenda_.now() < busy_until; ++i) pull();
  }

  void adopt_all(const std::map<std::string, privacy::Mark>& marks) {
    for (const auto& [key, mark] : marks) daemon_->guard.adopt(mark);
    daemon_->guard.end_adoption();
    daemon_->has_adopted = true;
  }

  void kill() {
    for (const auto& [id, pull] : std::exchange(pulls_, {})) cancel(*pull);
    daemon_.reset();
    published_in_this_life_.clear();
    agenda_.after(dice_.uniform(1, 3), [this] { start(); });
  }

  static void cancel(RecordStore::Pull& pull) {
    pull.done = nullptr;
    pull.was_cancelled = true;
  }

  // Whether the kubelet was entitled to the image at some time since then.
  [[nodiscard]] bool was_open(const std::string& id, double since) const {
    const auto found = open_until_.find(id);
    return id == "open" || (found != open_until_.end() && found->second >= since);
  }

  void pull() {
    const auto& [name, image_id] = *std::next(registry_.begin(), dice_.between(0, 5));
    const Secrecy secrecy =
        dice_.one_of({Secrecy::kept, Secrecy::kept,
                      image_id == "open" ? Secrecy::none : Secrecy::until_answered});
    const privacy::Guard::AttemptId id = ++attempts_;
    const auto pull = pulls_[id] =
        std::make_shared<RecordStore::Pull>(RecordStore::Pull{name, image_id});
    daemon_->guard.begin(
        id, name, secrecy, [this, id, pull, secrecy](const privacy::Clearance& clearance) {
          if (clearance.kind != privacy::Clearance::Kind::send) {
            return agenda_.after(0, daemon_->if_alive([this, id] { end(id, true); }));
          }
          // The kubelet's pull goes ahead where no mark can be stored, and is then as open as
          // without pulld.
          if (secrecy == Secrecy::until_answered && faults_.failure_chance > 0) {
            open_until_[pull->image_id] = never;
          }
          pull->done = [this, id, secrecy](bool succeeded) { answered(id, secrecy, succeeded); };
          runtime_.pull(pull);
        });
    if (dice_.chance(0.4)) {
      agenda_.after(dice_.log_uniform(0.001, 3), daemon_->if_alive([this, id] { end(id, false); }));
    }
  }

  void answered(privacy::Guard::AttemptId id, Secrecy secrecy, bool succeeded) {
    const std::string image_id = pulls_.at(id)->image_id;
    const bool is_for_pod = secrecy == Secrecy::none || secrecy == Secrecy::until_answered;
    if (succeeded && is_for_pod && !daemon_->guard.disturbed(id, image_id) &&
        runtime_.has(image_id)) {
      daemon_->guard.publish(id, image_id);
      open_until_[image_id] = never;
      published_in_this_life_[image_id] = agenda_.now();
      runtime_.used.insert(image_id);
      ++run_.published;
    }
    end(id, true);
  }

  void end(privacy::Guard::AttemptId id, bool was_answered) {
    const auto pull = pulls_.extract(id);
    if (!pull) return;
    cancel(*pull.mapped());
    daemon_->guard.end(id, was_answered);
  }

  // The kubelet removes only what it is not pulling, and what it has had for a while.
  void collect_garbage() {
    const auto images = runtime_.images();
    if (images.empty()) return;
    const std::string id = images[dice_.index(images.size())].id;
    if (!runtime_.used.contains(id) || faults_.failure_chance > 0) return;
    runtime_.used.erase(id);
    published_in_this_life_.erase(id);
    runtime_.remove(id, false, [] {});
    daemon_->guard.note_removed(id);
    open_until_[id] = agenda_.now();
  }

  void look() {
    if (!daemon_->has_adopted) return;
    auto check = [this, asked = agenda_.now(), asked_at = daemon_->now()](const auto& images) {
      for (const privacy::Image& image : images) {
        const bool is_hidden = daemon_->guard.hides(image, asked_at);
        run_.hidden += is_hidden ? 1 : 0;
        require(is_hidden || was_open(image.id, asked), "a pod saw a private image");
        const auto published = published_in_this_life_.find(image.id);
        require(
            !is_hidden || published == published_in_this_life_.end() || published->second >= asked,
            "a published image was hidden");
      }
    };
    runtime_.later([this, answer = daemon_->if_alive(check)] {
      runtime_.later([answer, images = runtime_.images()] { answer(images); });
    });
  }

  Agenda agenda_;
  Dice dice_;
  Daemon::Faults faults_;
  RecordStore runtime_{agenda_, dice_};
  std::shared_ptr<Daemon> daemon_;
  std::map<std::string, std::string> registry_;  // The image's id, by name.
  std::map<privacy::Guard::AttemptId, std::shared_ptr<RecordStore::Pull>> pulls_;
  std::map<std::string, double> open_until_;
  std::map<std::string, double> published_in_this_life_;
  std::uint64_t attempts_ = 0;
  int moves_ = 0;
  PrivacyRun run_;
};

}  // namespace

PrivacyRun play_privacy(std::uint64_t seed, Daemon::Faults faults) {
  return World{seed, faults}.run();
}

}  // namespace pulld::simulation

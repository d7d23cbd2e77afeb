#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "pulld/privacy/guard.hpp"
#include "runtime.hpp"

namespace pulld::simulation {

// One life of pulld, with the real guard. What it has asked of the runtime outlives it.
class Daemon final : public privacy::Store, public std::enable_shared_from_this<Daemon> {
 public:
  struct Faults {
    double failure_chance = 0;   // Of each call to the runtime.
    bool forgets_marks = false;  // A sabotage, as are the next.
    bool removes_nothing = false;
    bool pulls_before_adopting = false;
  };

  Daemon(Agenda& agenda, Dice& dice, RecordStore& runtime, const Faults& faults,
         std::function<void(const std::string&)> removing)
      : agenda_{agenda},
        dice_{dice},
        runtime_{runtime},
        faults_{faults},
        removing_{std::move(removing)} {}

  privacy::Guard guard{*this};
  bool has_adopted = false;  // No reply with images is passed on before.

  // The task runs only if this life has not ended by then.
  template <class Task>
  auto if_alive(Task task) {
    return [weak = weak_from_this(), task = std::move(task)](const auto&... arguments) {
      if (const auto alive = weak.lock()) task(arguments...);
    };
  }

  [[nodiscard]] Instant now() const override { return Instant{} + from_seconds(1 + agenda_.now()); }

 private:
  // The runtime acts half-way through a call. A call that fails may have had its effect.
  template <class Act, class Done>
  void call(const Act& act, Done done) {
    const bool fails = dice_.chance(faults_.failure_chance);
    runtime_.later([&runtime = runtime_, acts = !fails || dice_.chance(0.5), fails, act,
                    answer = if_alive(std::move(done))] {
      const auto result = acts ? act(runtime) : decltype(act(runtime)){};
      runtime.later([answer, result, fails] { answer(fails ? decltype(result){} : result); });
    });
  }

  void list_images(std::function<void(std::optional<std::vector<privacy::Image>>)> done) override {
    call([](RecordStore& runtime) { return std::optional{runtime.images()}; }, std::move(done));
  }

  void find_open(const std::vector<privacy::Image>& /*images*/,
                 std::function<void(std::optional<std::set<std::string>>)> done) override {
    runtime_.later(if_alive([this, done] {
      done(dice_.chance(faults_.failure_chance) ? std::nullopt : std::optional{runtime_.used});
    }));
  }

  void remove_image(const std::string& id, std::function<void()> done) override {
    removing_(id);
    if (faults_.removes_nothing) return runtime_.later(if_alive(done));
    runtime_.later([&runtime = runtime_, id, may_crash = faults_.failure_chance > 0,
                    gone = if_alive(done)] { runtime.remove(id, may_crash, gone); });
  }

  void write_mark(const privacy::Mark& mark, Done done) override {
    call(
        [mark, skips = faults_.forgets_marks](RecordStore& runtime) {
          if (!skips) runtime.marks[mark.key] = mark;
          return true;
        },
        std::move(done));
  }

  void erase_mark(const std::string& key, Done done) override {
    call(
        [key](RecordStore& runtime) {
          runtime.marks.erase(key);
          return true;
        },
        std::move(done));
  }

  std::string new_key() override { return std::to_string(dice_.index(std::size_t{1} << 60U)); }

  void wake_at(Instant when) override {
    const double at = std::max(agenda_.now(), to_seconds(when - Instant{}) - 1 + 1e-6);
    agenda_.at(at, if_alive([this, number = ++wakeups_] {
                 if (number == wakeups_) guard.advance();
               }));
  }

  Agenda& agenda_;
  Dice& dice_;
  RecordStore& runtime_;
  const Faults& faults_;
  std::function<void(const std::string&)> removing_;
  int wakeups_ = 0;
};

}  // namespace pulld::simulation

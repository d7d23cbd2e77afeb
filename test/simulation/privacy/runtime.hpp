#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "pulld/privacy/store.hpp"
#include "simulation/model/agenda.hpp"
#include "simulation/model/dice.hpp"

namespace pulld::simulation {

// containerd's image records and leases. Every step takes a random time, now and then a long one.
class RecordStore {
 public:
  struct Pull {
    std::string name;
    std::string image_id;
    std::function<void(bool succeeded)> done;  // Empty once it is cancelled.
    bool was_cancelled = false;
  };

  RecordStore(Agenda& agenda, Dice& dice) : agenda_{agenda}, dice_{dice} {}

  // Runs the task after the time that one step takes.
  void later(std::function<void()> task);
  // A cancel goes unnoticed once the download is over.
  void pull(const std::shared_ptr<Pull>& pull);
  // Calls `gone` when the last record is. A crash of the runtime may cut it short.
  void remove(const std::string& image_id, bool may_crash, std::function<void()> gone);

  [[nodiscard]] std::vector<privacy::Image> images() const;
  [[nodiscard]] bool has(const std::string& image_id) const;

  std::map<std::string, privacy::Mark> marks;
  std::set<std::string> used;  // By containers.

 private:
  void make_records(const std::shared_ptr<Pull>& pull, std::vector<std::string> names);

  Agenda& agenda_;
  Dice& dice_;
  std::map<std::string, std::string> records_;  // The image's id, by name. An id is a name too.
};

}  // namespace pulld::simulation

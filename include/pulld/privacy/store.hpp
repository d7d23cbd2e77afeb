#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "pulld/base/units.hpp"

namespace pulld::privacy {

// An image record, as CRI lists it.
struct Image {
  std::string id;
  std::vector<std::string> names;  // Its tags and digests.
  bool pinned = false;             // By the runtime, as its sandbox image, which every pod gets.
};

// Says that an attempt with a login may have made a record of this name, which no pod may see. It
// is stored in the runtime before the attempt is sent, so that it outlasts a crash.
struct Mark {
  std::string key;  // Names this copy. A mark is changed by writing a new copy.
  std::string name;
  std::set<std::string> public_ids;  // Images of its repository that the attempt did not bring.
};

// The runtime and the clock, as the guard needs them. Each call answers once, and later.
class Store {
 public:
  using Done = std::function<void(bool succeeded)>;

  virtual ~Store() = default;

  virtual void list_images(std::function<void(std::optional<std::vector<Image>>)> done) = 0;
  // The ids of those images that are open although no caller was told of them: a container uses
  // them, or they came from no registry. Nothing after a failure.
  virtual void find_open(const std::vector<Image>& images,
                         std::function<void(std::optional<std::set<std::string>>)> done) = 0;
  virtual void remove_image(const std::string& id, std::function<void()> done) = 0;
  // A write that failed may still have taken effect.
  virtual void write_mark(const Mark& mark, Done done) = 0;
  virtual void erase_mark(const std::string& key, Done done) = 0;

  [[nodiscard]] virtual std::string new_key() = 0;
  [[nodiscard]] virtual Instant now() const = 0;
  // Calls Guard::advance then, in place of any earlier request.
  virtual void wake_at(Instant when) = 0;
};

}  // namespace pulld::privacy

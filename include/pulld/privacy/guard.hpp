#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "pulld/base/units.hpp"
#include "pulld/privacy/store.hpp"

namespace pulld::privacy {

// Who may see the image that an attempt brings.
enum class Secrecy {
  none,            // Anyone.
  until_answered,  // Anyone, once it is published. The attempt is sent even if it cannot be marked.
  // Nobody. It is not sent if the node has an image of its name, which might lose that name.
  kept,
};

struct Clearance {
  enum class Kind { send, present, unmarked };

  Kind kind = Kind::send;
  std::string present_id;
};

// The kubelet lets every pod use an image that it has not pulled itself. So the guard hides each
// image that comes with a login until a caller is told of it, and removes the record of one that
// nobody is told of. docs/runtime-internals.md has the method. It does no I/O of its own.
class Guard {
 public:
  using AttemptId = std::uint64_t;

  explicit Guard(Store& store);
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard();

  // Takes over a mark that an earlier pulld left. Until all are adopted, hides() knows too little.
  void adopt(Mark mark);
  // No attempt is cleared before this, or it would take what an earlier pulld left for public.
  void end_adoption();

  // Comes before every attempt, of any secrecy. `cleared` may run within the call, and does not run
  // after end().
  void begin(AttemptId attempt, const std::string& name, Secrecy secrecy,
             std::function<void(Clearance)> cleared);
  // Whether the guard may have removed the image from under the attempt.
  [[nodiscard]] bool disturbed(AttemptId attempt, const std::string& image_id) const;
  // The attempt has succeeded, and a caller that may open the image is being told so.
  void publish(AttemptId attempt, const std::string& image_id);
  // An attempt that the runtime did not answer may go on for a while, and still make a record.
  void end(AttemptId attempt, bool answered);
  // Someone else has removed this image, so it would be private if it came again.
  void note_removed(const std::string& image_id);

  // For an image in the reply to a call that was sent at `asked_at`.
  [[nodiscard]] bool hides(const Image& image, Instant asked_at) const;
  [[nodiscard]] bool may_hide(Instant asked_at) const;

  // The attempts whose image someone who bypasses pulld could see, now or in a moment.
  [[nodiscard]] int exposed() const;
  // Nothing is exposed, and the stored marks are up to date.
  [[nodiscard]] bool at_rest() const;

  // Calling early is harmless.
  void advance();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace pulld::privacy

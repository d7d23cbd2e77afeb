#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "pulld/base/units.hpp"
#include "pulld/rpc/channel.hpp"

namespace pulld::runtime {

// The images that no pod may see, for those who pass the runtime's replies on. See privacy::Guard.
class PrivateImages {
 public:
  virtual ~PrivateImages() = default;

  // An earlier pulld may have left some. Until that is known, no reply with images may be asked
  // for.
  [[nodiscard]] virtual bool are_known() const = 0;
  virtual rpc::Cancel when_known(std::function<void()> known) = 0;

  // Takes them out of the reply to a call that was sent at `asked_at`. A reply that has none keeps
  // its very bytes.
  virtual void hide(std::string_view method, Instant asked_at, std::string& reply) const = 0;
  // Call after a RemoveImage has succeeded.
  virtual void note_removed(const std::string& image_id) = 0;

  // The pulls whose image someone who bypasses pulld could see, now or in a moment.
  [[nodiscard]] virtual int exposed() const = 0;
  // Calls back once there is none and all is stored, or after `patience`. For pulld's exit.
  virtual void when_at_rest(Duration patience, std::function<void()> done) = 0;
};

}  // namespace pulld::runtime

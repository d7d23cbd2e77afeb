#pragma once

#include <map>
#include <memory>
#include <string>

#include "layer_hold.hpp"
#include "pulld/base/limits.hpp"
#include "pulld/runtime/timer.hpp"

namespace pulld::engine {

// Holds the layers of the images that an operator has pulled in private, until their leases expire.
class KeptImages {
 public:
  KeptImages(boost::asio::io_context& io, runtime::Runtime& runtime) : io_{io}, runtime_{runtime} {}

  void keep(const std::string& name) {
    std::unique_ptr<Kept>& kept = kept_[name];
    if (!kept) kept = std::make_unique<Kept>(io_, runtime_, name);
    kept->timer.after(limits::lease_time, [this, name] { kept_.erase(name); });
  }

 private:
  struct Kept {
    Kept(boost::asio::io_context& io, runtime::Runtime& runtime, const std::string& name)
        : hold{runtime, name}, timer{io} {}

    LayerHold hold;
    runtime::Timer timer;
  };

  boost::asio::io_context& io_;
  runtime::Runtime& runtime_;
  std::map<std::string, std::unique_ptr<Kept>> kept_;
};

}  // namespace pulld::engine

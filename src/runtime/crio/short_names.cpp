#include "short_names.hpp"

#include <stdexcept>

#include "pulld/telemetry/log.hpp"

namespace pulld::runtime {

std::vector<image::Reference> ShortNameCache::resolve(std::string_view name) {
  const Instant now = Instant::clock::now();
  if (!read_at_ || now - *read_at_ >= std::chrono::seconds{1}) {
    read_at_ = now;
    try {
      names_.emplace(Tree{"/"});
    } catch (const std::runtime_error& error) {
      telemetry::log::warning("cannot tell what short names mean", {{"error", error.what()}});
    }
  }
  return names_ ? names_->resolve(name) : std::vector<image::Reference>{};
}

}  // namespace pulld::runtime

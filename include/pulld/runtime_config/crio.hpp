#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/tree.hpp"
#include "pulld/image/reference.hpp"

// What CRI-O's configuration says about pulls. A file that does not parse throws
// std::runtime_error.
namespace pulld::runtime_config {

struct CrioConfig {
  std::string temporary_dir = "/var/tmp";
  std::string auth_dir = "/etc/crio/auth";        // Holds the namespaces' single-use logins.
  std::string policy_dir = "/etc/crio/policies";  // Holds the namespaces' signature policies.
  std::string progress_timeout;                   // As written.

  bool operator==(const CrioConfig&) const = default;
};

// `text` is what CRI-O serves at /config.
CrioConfig parse_crio(const std::string& text);
CrioConfig read_crio(const Tree& node);

// Whether storage.conf lets layers be fetched in chunks, which bypass the temporary folder.
bool pulls_partial_images(const Tree& node);

// How registries.conf completes a name that has no registry.
class ShortNames {
 public:
  explicit ShortNames(const Tree& node);

  // The images that CRI-O may try for it, in order.
  [[nodiscard]] std::vector<image::Reference> resolve(std::string_view name) const;

 private:
  std::vector<std::string> search_registries_;
  std::map<std::string, std::string, std::less<>> aliases_;
};

}  // namespace pulld::runtime_config

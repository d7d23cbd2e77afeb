// Completing a name twice changes nothing, and the result is safe to print.
#include <algorithm>
#include <cctype>

#include "fuzzer.hpp"
#include "pulld/image/reference.hpp"

using namespace pulld;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (const auto reference = image::parse_reference(fuzz::as_text(data, size))) {
    assert(image::parse_reference(reference->name) == reference);
    assert(image::normalise_registry(reference->registry) == reference->registry);
    assert(reference->tag.empty() != reference->digest.empty());
    assert(std::all_of(reference->name.begin(), reference->name.end(), [](unsigned char c) {
      return std::isalnum(c) != 0 ||
             std::string_view{"._-/:@[]"}.find(static_cast<char>(c)) != std::string_view::npos;
    }));
    const std::string canonical = image::canonical_registry(reference->registry);
    assert(image::canonical_registry(canonical) == canonical);
  }
  return 0;
}

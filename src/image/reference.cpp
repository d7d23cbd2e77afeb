#include "pulld/image/reference.hpp"

#include <absl/strings/ascii.h>

#include "grammar.hpp"

namespace pulld::image {
namespace {

constexpr std::string_view legacy_docker_hub = "index.docker.io";

bool is_hex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace

std::optional<Reference> parse_reference(std::string_view text) {
  if (is_hex(text, 64)) return std::nullopt;
  const grammar::Parts parts = grammar::split(text);
  if (parts.tag && !grammar::is_tag(*parts.tag)) return std::nullopt;
  if (parts.digest && !is_digest(*parts.digest)) return std::nullopt;

  std::string_view host = docker_hub;
  std::string_view path = parts.name;
  const auto slash = path.find('/');
  if (slash != std::string_view::npos && grammar::looks_like_host(path.substr(0, slash))) {
    host = path.substr(0, slash);
    path.remove_prefix(slash + 1);
  }
  if (host == legacy_docker_hub) host = docker_hub;
  auto registry = normalise_registry(host);
  if (!registry || !grammar::is_path(path)) return std::nullopt;

  Reference reference{.registry = std::move(*registry), .repository = std::string{path}};
  if (host == docker_hub && path.find('/') == std::string_view::npos) {
    reference.repository.insert(0, "library/");
    if (!grammar::is_path(reference.repository)) return std::nullopt;
  }
  reference.name = std::string{host} + '/' + reference.repository;
  if (parts.digest) {
    reference.digest = *parts.digest;
    reference.name += '@' + reference.digest;
  } else {
    reference.tag = parts.tag.value_or("latest");
    reference.name += ':' + reference.tag;
  }
  return reference;
}

bool is_short_name(std::string_view text) {
  const auto slash = text.find('/');
  return slash == std::string_view::npos || !grammar::looks_like_host(text.substr(0, slash));
}

std::optional<std::string> normalise_registry(std::string_view host) {
  if (!grammar::is_host(host)) return std::nullopt;
  std::string lower = absl::AsciiStrToLower(std::string{host});
  if (lower == legacy_docker_hub) return std::string{docker_hub};
  return lower;
}

bool is_digest(std::string_view text) {
  const auto is = [text](std::string_view algorithm, std::size_t length) {
    return text.starts_with(algorithm) && is_hex(text.substr(algorithm.size()), length);
  };
  return is("sha256:", 64) || is("sha384:", 96) || is("sha512:", 128);
}

}  // namespace pulld::image

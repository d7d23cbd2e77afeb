#include "pulld/image/pattern.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "grammar.hpp"
#include "hosts.hpp"

namespace pulld::image {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view official = "library/";

// A text that the glob matches. A digit is valid in every part of a reference.
std::string example_of(std::string_view glob) {
  std::string example{glob};
  std::replace(example.begin(), example.end(), '*', '0');
  return example;
}

// Without a slash, these would quietly mean an official Docker Hub image.
std::optional<PatternError> ambiguity_of(const std::string& name) {
  if (name == "*" || name.find('/') != npos) return std::nullopt;
  if (name == "localhost" || name.find('.') != npos) {
    return PatternError{"has no repository; add /* for all of that registry"};
  }
  if (name.starts_with('*')) {
    return PatternError{"has no registry; put */ in front for any, or docker.io/ for Docker Hub"};
  }
  return std::nullopt;
}

Pattern complete(const std::string& name) {
  if (name == "*") return {.registry = "*", .repository = "*"};
  Pattern pattern{.registry = std::string{docker_hub}, .repository = name};
  if (const auto slash = name.find('/'); slash != npos) {
    // "team-*/app" stays on Docker Hub: taken as a host it would let in team-evil.example.
    const std::string first = absl::AsciiStrToLower(name.substr(0, slash));
    if (first == "*" || grammar::looks_like_host(first)) {
      pattern.registry = normalise_registry(first).value_or(first);
      pattern.repository = name.substr(slash + 1);
    }
  }
  if (pattern.registry == docker_hub && pattern.repository != "*" &&
      pattern.repository.find('/') == npos) {
    pattern.repository.insert(0, official);
  }
  return pattern;
}

bool repository_matches(std::string_view glob, std::string_view repository, bool on_docker_hub) {
  // "*/nginx" covers docker.io/library/nginx, which everyone writes without "library/".
  return glob_matches(glob, repository) ||
         (on_docker_hub && repository.starts_with(official) && glob.find('/') == npos &&
          glob_matches(glob, repository.substr(official.size())));
}

bool version_matches(const Pattern& pattern, const Reference& reference) {
  return (pattern.tag.empty() ||
          (!reference.tag.empty() && glob_matches(pattern.tag, reference.tag))) &&
         (pattern.digest.empty() || pattern.digest == reference.digest);
}

}  // namespace

bool glob_matches(std::string_view glob, std::string_view text) {
  const auto first_star = glob.find('*');
  if (first_star == npos) return glob == text;
  if (!text.starts_with(glob.substr(0, first_star))) return false;
  text.remove_prefix(first_star);
  glob.remove_prefix(first_star + 1);
  // The leftmost place for each piece leaves the most room for the rest, so nothing backtracks.
  for (auto star = glob.find('*'); star != npos; star = glob.find('*')) {
    if (star > text.size()) return false;
    if (star > 0) {
      // Linear in the worst case, which string_view::find is not.
      const void* found = ::memmem(text.data(), text.size(), glob.data(), star);
      if (found == nullptr) return false;
      text.remove_prefix(static_cast<const char*>(found) - text.data() + star);
    }
    glob.remove_prefix(star + 1);
  }
  return text.ends_with(glob);
}

bool Pattern::matches(const Reference& reference) const {
  return version_matches(*this, reference) &&
         repository_matches(repository, reference.repository, reference.registry == docker_hub) &&
         hosts::matches(registry, reference.registry);
}

bool Pattern::may_match(const Reference& reference) const {
  if (!version_matches(*this, reference) || !hosts::may_match(registry, reference.registry)) {
    return false;
  }
  const bool on_docker_hub = hosts::may_match(docker_hub, reference.registry);
  // The runtime adds "library/" only under the name docker.io, but a mirror may do it for any.
  const bool short_name = on_docker_hub && reference.repository.find('/') == npos;
  return repository_matches(repository, reference.repository, on_docker_hub) ||
         (short_name && glob_matches(repository, std::string{official} + reference.repository));
}

std::string Pattern::text() const {
  std::string text = registry + '/' + repository;
  if (!tag.empty()) text += ':' + tag;
  if (!digest.empty()) text += '@' + digest;
  return text;
}

std::variant<Pattern, PatternError> parse_pattern(std::string_view text) {
  if (text.find("://") != npos) return PatternError{"is a URL; leave out the scheme"};
  if (text.find("**") != npos) return PatternError{"has **; a single * already spans slashes"};
  const grammar::Parts parts = grammar::split(text);
  const std::string name{parts.name};
  if (auto error = ambiguity_of(name)) return *error;

  Pattern pattern = complete(name);
  if (!grammar::is_host(example_of(pattern.registry))) {
    return PatternError{"has an invalid registry host"};
  }
  if (!grammar::is_path(example_of(pattern.repository))) {
    return PatternError{"has an invalid repository; use lower case, digits and . _ - / *"};
  }
  if (parts.tag && !grammar::is_tag(example_of(*parts.tag))) {
    return PatternError{"has an invalid tag"};
  }
  if (parts.digest && !is_digest(*parts.digest)) {
    return PatternError{"has an invalid digest; write it in full"};
  }
  if (parts.digest) {
    pattern.digest = *parts.digest;
  } else if (parts.tag) {
    pattern.tag = *parts.tag;
  }
  return pattern;
}

}  // namespace pulld::image

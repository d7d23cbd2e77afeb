#include "pulld/runtime/classify.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

namespace pulld::runtime {
namespace {

using scheduler::Outcome;
using namespace std::string_view_literals;

// Every phrase in this file has a space in it, and no valid image name does. An invalid name can
// hold anything, but the runtime then says one of these.
constexpr std::array invalid_name{"failed to parse image reference"sv, "invalid reference format"sv,
                                  "repository name must "sv};

// The reason that follows is a verifier's own, and can hold anything too.
constexpr std::array rejected{"SignatureValidationFailed: "sv, "Source image rejected"sv,
                              " blocked pull of "sv};

constexpr std::array disk_full{"no space left on device"sv, "disk quota exceeded"sv};

// The status follows one of these, directly or after "URL: ".
constexpr std::array before_http_status{
    "status code "sv,                // containerd 1.6 and 1.7
    "unexpected status: "sv,         // containerd 1.6, from a token server
    "unexpected status from "sv,     // containerd 1.7 and later
    "unexpected HTTP status: "sv,    // CRI-O
    "status code from registry "sv,  // CRI-O
    "StatusCode: "sv,                // CRI-O, when the body is not JSON
    "error parsing HTTP "sv,         // The same, in older versions
};

// Of an HTTPS proxy's refusal Go reports only the reason, after the quoted URL.
constexpr std::array throttling{": toomanyrequests: "sv, "too many requests"sv,
                                "\": Too Many Requests"sv};

constexpr std::array wrong_range{"unhandled content range in response"sv};

constexpr std::array passing{
    "connection reset by peer"sv,
    "connection refused"sv,
    "connection timed out"sv,
    "connection abort"sv,
    "broken pipe"sv,
    "network is unreachable"sv,
    "no route to host"sv,
    "use of closed network connection"sv,
    "server closed idle connection"sv,
    "i/o timeout"sv,
    "TLS handshake timeout"sv,
    "timeout awaiting response headers"sv,
    "Client.Timeout exceeded"sv,
    "context deadline exceeded"sv,
    "unexpected EOF"sv,
    "stream error: "sv,
    "http2: client connection lost"sv,
    "http2: server sent GOAWAY"sv,
    "\": Bad Gateway"sv,
    "\": Service Unavailable"sv,
    "\": Gateway Time"sv,
    "server misbehaving"sv,  // DNS SERVFAIL
    "failure in name resolution"sv,
    "context canceled"sv,  // The runtime's own progress timeout.
    "lease does not exist"sv,
};

template <std::size_t Count>
bool mentions(std::string_view text, const std::array<std::string_view, Count>& phrases) {
  return std::any_of(phrases.begin(), phrases.end(), [text](std::string_view phrase) {
    return text.find(phrase) != std::string_view::npos;
  });
}

// Three digits that stand alone. What follows is the registry's to choose, and may be nothing.
std::optional<int> leading_status(std::string_view text) {
  int status = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), status).ptr;
  const std::string_view rest = text.substr(end - text.data());
  if (end - text.data() != 3 || status < 100) return std::nullopt;
  if (!rest.empty() && rest[0] != ' ' && rest[0] != ',' && rest[0] != '\n') return std::nullopt;
  return status;
}

std::optional<int> status_at(std::string_view text) {
  if (const auto status = leading_status(text)) return status;
  const auto colon = text.find(": ");
  return colon == std::string_view::npos ? std::nullopt : leading_status(text.substr(colon + 2));
}

// The first one in the text: what comes after it is the registry's own message.
std::optional<int> http_status(std::string_view text) {
  std::optional<int> first;
  std::size_t first_at = std::string_view::npos;
  for (const std::string_view phrase : before_http_status) {
    const auto at = text.find(phrase);
    if (at >= first_at) continue;
    if (const auto status = status_at(text.substr(at + phrase.size()))) {
      first = status;
      first_at = at;
    }
  }
  return first;
}

// CRI-O lists its mirrors' errors in front of the origin's, which is the one that decides.
std::string_view without_mirror_errors(std::string_view text) {
  constexpr std::string_view end_of_list = "]): ";
  if (text.find("(Mirrors also failed: ") == std::string_view::npos) return text;
  const auto end = text.rfind(end_of_list);
  return end == std::string_view::npos ? text : text.substr(end + end_of_list.size());
}

Outcome by_http_status(int status) {
  if (status == 429) return Outcome::throttled;
  if (status == 416) return Outcome::bad_range;
  return status == 408 || (status >= 500 && status < 600) ? Outcome::transient
                                                          : Outcome::other_error;
}

using Release = std::pair<int, int>;

std::optional<Release> release_of(std::string_view version) {
  if (version.starts_with('v')) version.remove_prefix(1);
  const char* const end = version.data() + version.size();
  Release release;
  const auto major = std::from_chars(version.data(), end, release.first);
  if (major.ec != std::errc{} || major.ptr == end || *major.ptr != '.') return std::nullopt;
  std::from_chars(major.ptr + 1, end, release.second);
  return release;
}

}  // namespace

bool is_away(const rpc::Status& status) {
  return status.disconnected || status.message == "server is not initialized yet";
}

bool is_disk_full(const rpc::Status& status) {
  return mentions(status.message, disk_full) && !mentions(status.message, invalid_name);
}

Outcome classify(const rpc::Status& status) {
  if (status.ok()) return Outcome::success;
  if (is_away(status)) return Outcome::runtime_away;
  if (mentions(status.message, invalid_name) || mentions(status.message, rejected) ||
      is_disk_full(status)) {
    return Outcome::other_error;
  }
  const std::string_view text = without_mirror_errors(status.message);
  if (const auto http = http_status(text)) return by_http_status(*http);
  if (mentions(text, wrong_range)) return Outcome::bad_range;
  if (mentions(text, throttling)) return Outcome::throttled;
  // A layer that ends early inside its archive is broken in the registry, not on the way.
  const bool in_archive = text.find("failed to extract layer") != std::string_view::npos;
  if ((mentions(text, passing) || text.ends_with(": EOF")) && !in_archive)
    return Outcome::transient;
  // We set no deadline and never hear of our own cancellations, so these are the runtime's.
  const bool interrupted = status.code == rpc::Code::cancelled ||
                           status.code == rpc::Code::deadline_exceeded ||
                           status.code == rpc::Code::unavailable;
  return interrupted ? Outcome::transient : Outcome::other_error;
}

bool may_share_permits(std::string_view version) {
  const auto release = release_of(version);
  return !release || *release >= Release{2, 1};
}

bool is_known_to_honour_leases(std::string_view version) {
  const auto release = release_of(version);
  return release && *release >= Release{1, 6} && *release <= Release{2, 3};
}

}  // namespace pulld::runtime

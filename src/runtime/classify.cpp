#include "pulld/runtime/classify.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <utility>

#include "pulld/image/reference.hpp"

namespace pulld::runtime {
namespace {

using scheduler::Outcome;
using namespace std::string_view_literals;

// Every phrase in this file has a space in it, and no valid image name does.

// The text around these can hold anything, as it quotes a name that does not parse or a pod's
// annotation. So they are tried first.
constexpr std::array bad_request{
    "failed to parse image reference"sv,
    "invalid reference format"sv,
    "repository name must "sv,
    "failed to get sandbox runtime for "sv,
};

// These quote a verifier's reason or the image's own text.
constexpr std::array ruled_out{
    "SignatureValidationFailed: "sv,
    "Source image rejected"sv,
    " blocked pull of "sv,
    "no match for platform in manifest"sv,
    "no image found in manifest list for "sv,  // CRI-O
    "no image found in image index for "sv,    // CRI-O
    "is no longer supported since containerd "sv,
    "image manifests are no longer supported"sv,
    "number of layers and diffIDs don't match"sv,
    " byte manifest for "sv,
};

// containerd quotes a pod's malformed secret after this.
constexpr std::array malformed_credentials{"invalid decoded auth: "sv};

constexpr std::array disk_full{"no space left on device"sv, "disk quota exceeded"sv};

// The names of the image's own files follow these, and can hold anything too.
constexpr std::array extracting{"failed to extract layer "sv, "processing tar file("sv,
                                "ApplyLayer stdout: "sv};

constexpr std::array unreadable_archive{
    "gzip: invalid "sv,  "flate: corrupt input"sv,
    "archive/tar: "sv,   "unexpected EOF"sv,
    "unpigz: "sv,        "igzip: "sv,
    "invalid input: "sv, "CRC check failed"sv,
};

constexpr std::array wrong_content{
    "unexpected commit digest "sv,
    "\" unexpected digest: "sv,
    "unexpected commit size "sv,
    "failed size validation: "sv,
    "wrong diff id "sv,
    "Digest did not match"sv,                     // CRI-O
    "blob size mismatch"sv,                       // CRI-O
    "does not match provided manifest digest"sv,  // CRI-O
};

constexpr std::array resolving{"failed to resolve reference "sv, "failed to resolve image: "sv,
                               "initializing source "sv};

// Steps that only come once the name is resolved.
constexpr std::array fetching{
    "failed to copy: "sv,
    "httpReadSeeker: "sv,
    "failed commit on ref "sv,
    "short read: "sv,
    "unable to resume write to "sv,
    "failed to open writer: "sv,
    " extraction snapshot"sv,
    "failed to extract layer "sv,
    "wrong diff id "sv,
    "no match for platform in manifest"sv,
    "number of layers and diffIDs don't match"sv,
    // CRI-O
    "reading blob "sv,
    "writing blob: "sv,
    "copying config: "sv,
    "parsing image configuration: "sv,
    " from manifest list"sv,
    "no image found in "sv,
    "processing tar file("sv,
};

constexpr std::array from_token_server{"failed to fetch anonymous token: "sv,
                                       "failed to fetch oauth token: "sv, " bearer token: "sv};

// CRI-O gives a registry's error code in place of the status. Its text has "manifest TAG in", so
// the colon in front keeps a tag from supplying half of a phrase.
constexpr std::array refused_credentials{
    "pull access denied, "sv,
    "authorization failed"sv,
    "because missing username or secret"sv,
    "unable to retrieve auth token: "sv,
    ": unauthorized: "sv,
    ": authentication required"sv,
};
constexpr std::array denied{": denied: "sv, "requested access to the resource is denied"sv};
constexpr std::array missing{": manifest unknown"sv, ": blob unknown"sv, ": name unknown"sv};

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

constexpr std::array interruptions{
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
};

// containerd's garbage collection took something that the pull was using.
constexpr std::array collected{"lease does not exist"sv, ": parent snapshot "sv,
                               ": content digest sha"sv};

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

// When an image fails, CRI-O tries the name as an OCI artifact, and adds that error too.
std::string_view image_error(std::string_view text) {
  return text.substr(0, text.find("; artifact err: "));
}

// CRI-O lists its mirrors' errors in front of the origin's, which is the one that decides.
std::string_view decisive_part(std::string_view text) {
  constexpr std::string_view end_of_list = "]): ";
  text = image_error(text);
  if (text.find("(Mirrors also failed: ") == std::string_view::npos) return text;
  const auto end = text.rfind(end_of_list);
  return end == std::string_view::npos ? text : text.substr(end + end_of_list.size());
}

// containerd 1.6 has no error of its own for a download that was cut off. It tries to commit the
// blob, and then says "failed size validation: GOT != EXPECTED".
bool ended_early(std::string_view text) {
  constexpr std::string_view before = "failed size validation: ";
  constexpr std::string_view between = " != ";
  const auto at = text.find(before);
  if (at == std::string_view::npos) return false;
  const char* const end = text.data() + text.size();
  std::uint64_t got = 0;
  std::uint64_t expected = 0;
  const char* const rest = std::from_chars(text.data() + at + before.size(), end, got).ptr;
  if (!std::string_view{rest, end}.starts_with(between)) return false;
  std::from_chars(rest + between.size(), end, expected);
  return got < expected;
}

Outcome by_http_status(int status, bool token_server) {
  if (status == 429) return Outcome::throttled;
  if (status == 408 || (status >= 500 && status < 600)) return Outcome::transient;
  if (token_server) {
    const bool refused = status == 400 || status == 401 || status == 403;
    return refused ? Outcome::unauthorized : Outcome::other_error;
  }
  if (status == 401) return Outcome::unauthorized;
  if (status == 403) return Outcome::forbidden;
  if (status == 404 || status == 410) return Outcome::not_found;
  return status == 416 ? Outcome::bad_range : Outcome::other_error;
}

// pulld sets no deadline and never hears of its own cancellations, so these are the runtime's.
bool is_interruption(rpc::Code code) {
  return code == rpc::Code::cancelled || code == rpc::Code::deadline_exceeded ||
         code == rpc::Code::unavailable;
}

Outcome of_extraction(std::string_view text, rpc::Code code) {
  if (is_interruption(code) || text.ends_with("context canceled") || mentions(text, collected)) {
    return Outcome::transient;
  }
  return mentions(text, unreadable_archive) ? Outcome::corrupt : Outcome::other_error;
}

Outcome of_download(std::string_view text, rpc::Code code) {
  if (const auto http = http_status(text)) {
    return by_http_status(*http, mentions(text, from_token_server));
  }
  if (mentions(text, wrong_range)) return Outcome::bad_range;
  if (mentions(text, throttling)) return Outcome::throttled;
  if (mentions(text, refused_credentials)) return Outcome::unauthorized;
  if (mentions(text, denied)) return Outcome::forbidden;
  if (mentions(text, missing)) return Outcome::not_found;
  if (ended_early(text)) return Outcome::transient;
  if (mentions(text, wrong_content)) return Outcome::corrupt;
  if (mentions(text, interruptions) || mentions(text, collected) || text.ends_with(": EOF") ||
      is_interruption(code)) {
    return Outcome::transient;
  }
  const bool not_found = code == rpc::Code::not_found || text.ends_with(": not found");
  return not_found ? Outcome::not_found : Outcome::other_error;
}

Outcome outcome_of(const rpc::Status& status) {
  const std::string_view whole = image_error(status.message);
  if (mentions(whole, bad_request) || mentions(whole, ruled_out)) return Outcome::invalid;
  if (mentions(whole, malformed_credentials)) return Outcome::unauthorized;
  const std::string_view text = decisive_part(status.message);
  if (mentions(text, disk_full)) return Outcome::disk_full;
  if (mentions(text, extracting)) return of_extraction(text, status.code);
  return of_download(text, status.code);
}

bool came_after_resolving(std::string_view text) {
  text = image_error(text);
  return mentions(text, fetching) && !mentions(text, resolving) && !mentions(text, bad_request);
}

// containerd reports the error of its first host, and asks a mirror with the origin in "ns".
bool is_from_mirror(std::string_view text, std::string_view registry) {
  constexpr std::string_view before_host = "pulling from host ";
  if (text.find("?ns=") != std::string_view::npos) return true;
  const auto at = text.find(before_host);
  if (at == std::string_view::npos) return false;
  text.remove_prefix(at + before_host.size());
  const auto host = image::normalise_registry(text.substr(0, text.find(' ')));
  return !host || image::canonical_registry(*host) != image::canonical_registry(registry);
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
  // containerd 2 adds ": unavailable". No text that a pod's author chose comes first in an error.
  if (status.disconnected || status.message.starts_with("server is not initialized yet")) {
    return true;
  }
  // An image proxy passes on gRPC's own words when it loses the runtime behind it.
  return status.code == rpc::Code::unavailable &&
         (status.message.starts_with("connection error: desc = ") ||
          status.message.starts_with("error reading from server: "));
}

bool means_outage(const rpc::Status& status, std::string_view registry) {
  const scheduler::AttemptResult result = classify(status);
  const std::string_view text = decisive_part(status.message);
  if (result.outcome != Outcome::transient || result.resolved || is_from_mirror(text, registry)) {
    return false;
  }
  // The other errors of this kind are the runtime's own.
  return http_status(text) || text.ends_with(": EOF") ||
         (mentions(text, interruptions) && !text.ends_with("context canceled"));
}

bool may_refuse_range(const rpc::Status& status) {
  const scheduler::AttemptResult result = classify(status);
  const int http = http_status(decisive_part(status.message)).value_or(0);
  return result.outcome == Outcome::bad_range ||
         (result.resolved && (http == 400 || http == 405 || http == 406 || http == 501));
}

scheduler::AttemptResult classify(const rpc::Status& status) {
  if (status.ok()) return {.outcome = Outcome::success, .resolved = true};
  if (is_away(status)) return {.outcome = Outcome::runtime_away};
  return {.outcome = outcome_of(status), .resolved = came_after_resolving(status.message)};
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

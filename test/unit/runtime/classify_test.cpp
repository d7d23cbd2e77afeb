#include "pulld/runtime/classify.hpp"

#include <string>

#include "support/catch.hpp"

namespace pulld::runtime {
namespace {

using rpc::Code;
using enum scheduler::Outcome;

scheduler::Outcome outcome(const std::string& text, Code code = Code::unknown) {
  return classify({.code = code, .message = text}).outcome;
}

bool resolved(const std::string& text) {
  return classify({.code = Code::unknown, .message = text}).resolved;
}

const std::string pulling = R"(failed to pull and unpack image "r.test:5000/app:v1": )";
const std::string resolving = pulling + R"(failed to resolve reference "r.test:5000/app:v1": )";
const std::string copying = pulling + "failed to copy: httpReadSeeker: failed open: ";
const std::string url = "https://r.test:5000/v2/app/manifests/v1";

TEST_CASE("a registry's HTTP status decides, however the runtime words it") {
  const std::string before =
      GENERATE(resolving + "pulling from host r.test:5000 failed with status code [manifests v1]: ",
               copying + "unexpected status code " + url + ": ",
               resolving + "unexpected status from HEAD request to " + url + ": ",
               copying + "unexpected status from GET request to " + url + "?ns=docker.io: ",
               std::string{"reading manifest v1 in r.test/app: received unexpected HTTP status: "},
               std::string{"pinging container registry r.test: invalid status code from registry "},
               std::string{"reading manifest v1 in r.test/app: StatusCode: "});
  const std::string reason = GENERATE("", " -", " Service Unavailable", " 404 not found",
                                      ", \"<html>\"", " x\ntoomanyrequests: connection refused");
  CAPTURE(before, reason);
  const auto outcome_of = [&](const char* status) { return outcome(before + status + reason); };
  CHECK(outcome_of("429") == throttled);
  CHECK(outcome_of("416") == bad_range);
  for (const char* status : {"408", "500", "502", "503", "504", "599"}) {
    CHECK(outcome_of(status) == transient);
  }
  CHECK(outcome_of("401") == unauthorized);
  CHECK(outcome_of("403") == forbidden);
  for (const char* status : {"404", "410"}) CHECK(outcome_of(status) == not_found);
  for (const char* status : {"400", "499"}) CHECK(outcome_of(status) == other_error);
}

TEST_CASE("an answer with another range than was asked for cannot be resumed") {
  CHECK(outcome(copying + "unhandled content range in response: bytes 0-99/100") == bad_range);
}

TEST_CASE("CRI-O's words for 429 mean throttled") {
  CHECK(outcome("reading manifest v1 in docker.io/library/app: toomanyrequests: You have reached "
                "your pull rate limit.") == throttled);
  CHECK(outcome("reading blob sha256:ab: too many requests to registry") == throttled);
}

TEST_CASE("a broken or slow connection is transient") {
  const std::string cause =
      GENERATE("dial tcp 10.0.0.1:443: connect: connection refused",
               "read tcp 10.0.0.2:1->10.0.0.1:443: read: connection reset by peer",
               "dial tcp 10.0.0.1:443: i/o timeout", "net/http: TLS handshake timeout",
               "net/http: timeout awaiting response headers", "EOF", "unexpected EOF",
               "stream error: stream ID 3; INTERNAL_ERROR; received from peer",
               "dial tcp: lookup r.test on 10.0.0.53:53: server misbehaving");
  CHECK(outcome(resolving + "failed to do request: Head \"" + url + "\": " + cause) == transient);
  CHECK(outcome("RegistryUnavailable: pinging container registry r.test: " + cause) == transient);
}

TEST_CASE("an HTTPS proxy's refusal has no number, so its reason decides") {
  const std::string before = resolving + "failed to do request: Head \"" + url + "\": ";
  CHECK(outcome(before + "Too Many Requests") == throttled);
  for (const char* reason :
       {"Bad Gateway", "Service Unavailable", "Gateway Timeout", "Gateway Time-out"}) {
    CHECK(outcome(before + reason) == transient);
  }
  CHECK(outcome(before + "Forbidden") == other_error);
  CHECK(outcome(before + "Proxy Authentication Required") == other_error);
}

TEST_CASE("containerd's own progress timeout and a vanished lease are transient") {
  CHECK(outcome(pulling + "failed to copy: context canceled", Code::cancelled) == transient);
  CHECK(outcome(pulling + "failed to copy: context canceled") == transient);
  CHECK(outcome(pulling + "lease does not exist: not found", Code::not_found) == transient);
}

TEST_CASE("a token server's 4xx is about the credentials, and says nothing of the image") {
  const std::string before =
      GENERATE(resolving + "failed to authorize: failed to fetch oauth token: unexpected status: ",
               copying +
                   "failed to authorize: failed to fetch anonymous token: unexpected status "
                   "from GET request to https://auth.test/token?scope=pull: ");
  for (const char* status : {"400", "401", "403"}) CHECK(outcome(before + status) == unauthorized);
  CHECK(outcome(before + "404") == other_error);
  CHECK(outcome(before + "429") == throttled);
  CHECK(outcome(before + "502") == transient);
}

TEST_CASE("refusals without a status are told apart") {
  CHECK(outcome(resolving + "r.test:5000/app:v1: not found", Code::not_found) == not_found);
  CHECK(outcome("no such image", Code::not_found) == not_found);
  CHECK(outcome(copying + "content at " + url + " not found: not found") == not_found);
  CHECK(outcome(resolving + "pull access denied, repository does not exist or may require "
                            "authorization: authorization failed: no basic auth credentials") ==
        unauthorized);
  CHECK(outcome("invalid decoded auth: \"status code 503\"") == unauthorized);
  CHECK(outcome("reading manifest v1 in r.test/app: unauthorized: no") == unauthorized);
  CHECK(outcome("reading manifest v1 in r.test/app: denied: no") == forbidden);
}

TEST_CASE("wrong content is corrupt, but content that ends early was only interrupted") {
  const std::string committing = pulling + R"(failed commit on ref "layer-sha256:ab": )";
  CHECK(outcome(committing + "unexpected commit digest sha256:cd, expected sha256:ab") == corrupt);
  CHECK(outcome(committing + R"("layer-sha256:ab" failed size validation: 11 != 10)") == corrupt);
  CHECK(outcome(committing + R"("layer-sha256:ab" failed size validation: 9 != 10)") == transient);
  CHECK(outcome(pulling + "short read: expected 10 bytes but got 9: unexpected EOF") == transient);
  CHECK(outcome(pulling + "failed to extract layer sha256:ab: unexpected EOF") == corrupt);
  CHECK(outcome(pulling + "wrong diff id calculated on extraction \"sha256:ab\"") == corrupt);
  CHECK(outcome("writing blob: Digest did not match, expected sha256:ab, got sha256:cd") ==
        corrupt);
}

TEST_CASE("the name of a file in a layer cannot pass for a registry's answer") {
  CHECK(outcome(pulling + "failed to extract layer sha256:ab: link /status code 429 x: file "
                          "exists") == other_error);
}

TEST_CASE("a full disk is known in any step") {
  CHECK(outcome(pulling + "write /data: no space left on device: context canceled") == disk_full);
  CHECK(outcome(pulling + "failed to extract layer sha256:ab: disk quota exceeded") == disk_full);
}

TEST_CASE("a name, a platform, a format or a signature can rule an image out") {
  CHECK(outcome("SignatureValidationFailed: Source image rejected: i/o timeout") == invalid);
  CHECK(outcome(pulling + "image verifier bindir blocked pull of r.test:5000/app:v1 with digest "
                          "sha256:ab for reason: no signature: status code 503") == invalid);
  CHECK(outcome(pulling + "no match for platform in manifest: not found") == invalid);
  CHECK(outcome(pulling + "schema 1 image manifests are no longer supported") == invalid);
}

TEST_CASE("an error of no known kind says so") {
  CHECK(outcome(resolving + "dial tcp: lookup r.test: no such host") == other_error);
  CHECK(outcome(resolving + "x509: certificate signed by unknown authority") == other_error);
  CHECK(outcome("something new") == other_error);
  CHECK(outcome("") == other_error);
}

TEST_CASE("the step that failed says whether the name was resolved, whatever the cause") {
  const std::string cause = GENERATE("unexpected status code https://r.test/x: 418", "not found",
                                     "connection reset by peer", "something new");
  CHECK_FALSE(resolved(resolving + cause));
  CHECK_FALSE(resolved(pulling + "failed to resolve image: " + cause));
  CHECK_FALSE(resolved("initializing source docker://r.test/app:v1: " + cause));
  CHECK_FALSE(resolved(cause));
  CHECK(resolved(copying + cause));
  CHECK(resolved(pulling + "failed to extract layer sha256:ab: " + cause));
  CHECK(resolved("copying system image from manifest list: reading blob sha256:ab: " + cause));

  CHECK_FALSE(resolved(R"(failed to parse image reference "failed to copy: x")"));
  CHECK_FALSE(resolved(resolving + "server message: failed to copy: x"));
}

TEST_CASE("the origin's error decides, not that of a CRI-O mirror") {
  const std::string refused = "dial tcp 10.0.0.1:443: connect: connection refused";
  const std::string unknown = "reading manifest v1 in r.test/app: manifest unknown";
  const auto text = [](const std::string& mirror, const std::string& origin) {
    return "initializing source docker://r.test/app:v1: (Mirrors also failed: [m.test/app:v1: " +
           mirror + "]): r.test/app:v1: " + origin;
  };
  CHECK(outcome(text(refused, unknown)) == not_found);
  CHECK(outcome(text(unknown, refused)) == transient);
}

TEST_CASE("an image's name cannot earn it a retry, or cool its registry down") {
  const std::string name = GENERATE("r.test:503/app:429", "r.test/toomanyrequests:EOF",
                                    "r.test/app:toomanyrequests", "EOF.test/timeout:500");
  CHECK(outcome("failed to resolve reference \"" + name + "\": " + name + ": not found",
                Code::not_found) == not_found);
  CHECK(outcome("reading manifest toomanyrequests in " + name + ": manifest unknown") == not_found);
  CHECK(
      outcome(R"(failed to parse image reference "status code 429 x": invalid reference format)") ==
      invalid);
  CHECK(outcome(R"(failed to parse image reference "server is not initialized yet")") == invalid);
}

TEST_CASE("the runtime is away only if the connection failed or it is still starting") {
  CHECK(classify({}).outcome == success);
  CHECK(classify({.code = Code::unavailable, .message = "Socket closed", .disconnected = true})
            .outcome == runtime_away);
  CHECK(outcome("server is not initialized yet") == runtime_away);
  CHECK(outcome("server is not initialized yet: unavailable", Code::unavailable) == runtime_away);
  CHECK(outcome("ref layer-sha256:ab locked: unavailable", Code::unavailable) == transient);
}

TEST_CASE("leases are taken on trust from containerd 1.6 to 2.3") {
  for (const char* version : {"1.6.20~ds1", "v1.7.27", "v2.1.5-k3s1", "2.3.4+unknown"}) {
    CHECK(is_known_to_honour_leases(version));
  }
  for (const char* version : {"1.5.9", "v2.4.0", "v2.10.1", "3.0.0", "dev", ""}) {
    CHECK_FALSE(is_known_to_honour_leases(version));
  }
}

TEST_CASE("download permits are shared from containerd 2.1 on") {
  for (const char* version : {"1.6.20~ds1", "v1.7.27", "v2.0.5", "v1.10.0"}) {
    CHECK_FALSE(may_share_permits(version));
  }
  for (const char* version : {"v2.1.0", "2.3.4+unknown", "v2.10.1-k3s1", "3.0.0", "dev", ""}) {
    CHECK(may_share_permits(version));
  }
}

TEST_CASE("what CRI-O says of the artifact does not make the image invalid") {
  const std::string text =
      "unable to pull image or OCI artifact: pull image err: reading blob sha256:a: unexpected "
      "EOF; "
      "artifact err: choosing an instance: no image found in image index for architecture";
  CHECK(outcome(text) == transient);
}

TEST_CASE("an outage is the registry's own failure to resolve the name") {
  const auto is_outage = [](const std::string& text, Code code = Code::unknown) {
    return means_outage({.code = code, .message = text}, "r.test:5000");
  };
  const std::string request = resolving + "failed to do request: Head \"";
  const std::string status = resolving + "unexpected status from HEAD request to ";
  const auto from_host = [](const std::string& host) {
    return resolving + "pulling from host " + host + " failed with status code [manifests v1]: 503";
  };
  CHECK(is_outage(request + url + "\": dial tcp 10.0.0.1:5000: connect: connection refused"));
  CHECK(is_outage(request + url + "\": dial tcp 10.0.0.1:5000: i/o timeout"));
  CHECK(is_outage(status + url + ": 502 Bad Gateway"));
  CHECK(is_outage(from_host("r.test:5000")));

  for (const char* refusal : {": 401 -", ": 403 -", ": 404 -", ": 429 -"}) {
    CHECK_FALSE(is_outage(status + url + refusal));
  }
  CHECK_FALSE(is_outage(request + url + "\": dial tcp: lookup r.test: no such host"));
  CHECK_FALSE(is_outage(request + url + "\": x509: certificate has expired"));
  CHECK_FALSE(is_outage(request + url + "\": context canceled", Code::cancelled));
  CHECK_FALSE(is_outage(copying + "unexpected status code " + url + ": 503 -"));
  CHECK_FALSE(is_outage(pulling + "lease does not exist: not found", Code::not_found));
  CHECK_FALSE(is_outage(status + "https://mirror.test/v2/app/manifests/v1?ns=r.test: 503 -"));
  CHECK_FALSE(is_outage(from_host("mirror.test")));
}

}  // namespace
}  // namespace pulld::runtime

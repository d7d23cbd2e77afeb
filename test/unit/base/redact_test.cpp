#include "pulld/base/redact.hpp"

#include "support/catch.hpp"

using pulld::abridge;
using pulld::Credentials;
using pulld::redact;

TEST_CASE("URLs lose their query and userinfo, and nothing else") {
  CHECK(redact(R"(Get "https://cdn.test/blob?X-Amz-Signature=abc&Expires=1": EOF)") ==
        R"(Get "https://cdn.test/blob?[redacted]": EOF)");
  CHECK(redact("status code https://cdn.test/blob?sig=a'b: 403 Forbidden") ==
        "status code https://cdn.test/blob?[redacted]: 403 Forbidden");
  CHECK(redact(R"(\"http://a.test/x?opaque\" then http://b.test/y?k=1\u0026s=2)") ==
        R"(\"http://a.test/x?[redacted]\" then http://b.test/y?[redacted])");
  CHECK(redact(R"(bad Location "/blob?sig=abc")") == R"(bad Location "/blob?[redacted]")");
  CHECK(redact("proxy http://me:p@ss@proxy.test:3128/a@b") ==
        "proxy http://[redacted]@proxy.test:3128/a@b");

  const std::string harmless =
      "does it exist? https://r.test/v2/a/manifests/sha256:12 r.test/a@sha256:12 Basic realm=x";
  CHECK(redact(harmless) == harmless);
  CHECK(redact("").empty());
}

TEST_CASE("a password is hidden in every form that an error may echo it") {
  const Credentials login{.username = "me", .password = "p<a \"s\\s+é😀\n"};
  const std::string echo = GENERATE(as<std::string>{}, "p<a \"s\\s+é😀\n",
                                    R"(p<a \"s\\s+é😀\n)",                       // Go's %q
                                    R"(p<a \"s\\s+\xc3\xa9\U0001f600\n)",       // Go's %+q
                                    R"(p\u003ca \"s\\s+\u00e9\ud83d\ude00\n)",  // JSON
                                    R"(p\\u003ca \\\"s\\\\s+é😀\\n)",            // JSON inside %q
                                    "p%3Ca%20%22s%5Cs+%C3%A9%F0%9F%98%80%0A",   // A URL's path
                                    "p%3ca+%22s%5cs%2b%c3%a9%f0%9f%98%80%0a",   // A form
                                    "bWU6cDxhICJzXHMrw6nwn5iACg");  // Basic authentication
  CHECK(redact("user me sent (" + echo + ") twice: " + echo, login) ==
        "user me sent ([redacted]) twice: [redacted]");
}

TEST_CASE("every secret field is hidden") {
  const Credentials all{.auth = "bWU6aHVudGVyMg==",  // me:hunter2
                        .identity_token = "identity-1",
                        .registry_token = "registry-2"};
  CHECK(redact("bWU6aHVudGVyMg== me:hunter2 hunter2 identity-1 registry-2 kept", all) ==
        "[redacted] [redacted] [redacted] [redacted] [redacted] kept");
  CHECK(redact("got Authorization: Bearer eyJhbGciOiJSUzI1NiJ9.e30.c2ln, denied") ==
        "got Authorization: Bearer [redacted], denied");
}

TEST_CASE("containerd 1.6's echo of a malformed auth is hidden") {
  const Credentials no_colon{.auth = "aHVudGVyMg=="};
  CHECK(redact(R"(failed to resolve: invalid decoded auth: "hunter2\x00\x00")", no_colon) ==
        "failed to resolve: invalid decoded auth: [redacted]");
  CHECK(redact(R"(reworded: "hunter2\x00")", no_colon) == R"(reworded: "[redacted]\x00")");
}

TEST_CASE("overlapping secrets, and a secret that looks like a URL, leave no remainder") {
  CHECK(redact("x abcdefgh y", {.password = "abcdef", .identity_token = "cdefgh"}) ==
        "x [redacted] y");
  CHECK(redact("x left?k=v right y", {.password = "left?k=v right"}) == "x [redacted] y");
}

TEST_CASE("a tiny password does not shred the text") {
  CHECK(redact("e: denied, me:e", {.password = "e"}) == "[redacted]: denied, me:[redacted]");
}

TEST_CASE("broken escapes are left as they are") {
  const std::string text = GENERATE("\\", "\\u12", "\\xZZ", "%", "%4", "\\UFFFFFFFF", "\\ud83d\\");
  CHECK(redact(text, {.password = "hunter2", .auth = "%%%"}) == text);
}

TEST_CASE("abridge keeps both ends and whole characters") {
  CHECK(abridge("123456789", 9) == "123456789");
  CHECK(abridge("1234567890", 9) == "123...890");
  CHECK(abridge("ééééé", 9) == "é...é");
}

TEST_CASE("a login that was typed into a name is hidden, whatever characters it has") {
  const std::string login =
      GENERATE("me:open-sesame", "me:open/sesame", "me:p@ss \"word\"?", "token");
  CHECK(pulld::redact_name(login + "@r.test:5000/a:v1") == "[redacted]@r.test:5000/a:v1");
  CHECK(pulld::login_in("https://" + login + "@r.test/a@sha256:12") == login);
  CHECK(pulld::login_in(login + "@shared:5000") == login);
}

TEST_CASE("a name without a login is shown as it is") {
  const std::string name = GENERATE("", "@", "r.test:5000/a:v1@sha256:12", "https://r.test/a");
  CHECK(pulld::redact_name(name) == name);
}

TEST_CASE("a runtime's error loses the login in the name, and the part that it quotes apart") {
  CHECK(redact(R"(bad reference "me:a\"b/Sesame:c@r.test/a": repository name (Sesame) is wrong)",
               {.login_in_name = R"(me:a"b/Sesame:c)"}) ==
        R"(bad reference "[redacted]@r.test/a": repository name ([redacted]) is wrong)");
}

#include "watch/api/proxy.hpp"

#include "support/catch.hpp"

namespace pulld::watch {
namespace {

using test::contains;

Url url(std::string_view text) {
  return parse_url(text, "https").value();
}

TEST_CASE("a URL is taken apart") {
  const Url full = url("HTTP://me:p%40ss@Proxy.Example:3128/prefix/");
  CHECK(full.scheme == "http");
  CHECK(full.login == "me:p@ss");
  CHECK(full.authority() == "proxy.example:3128");
  CHECK(full.path == "/prefix");
  CHECK(url("[fd00::1]").authority() == "[fd00::1]:443");
  for (const char* bad : {"", "https://", "a:65536", "a b", "a/b\r\nc: d"}) {
    CHECK_FALSE(parse_url(bad, "https"));
  }
  CHECK(percent_encode("a=b/c d") == "a%3Db%2Fc%20d");
}

TEST_CASE("NO_PROXY is read as Go reads it") {
  const auto [server, no_proxy, proxied] = GENERATE(table<std::string, std::string, bool>({
      {"api.example.com", "", true},
      {"api.example.com", "*", false},
      {"api.example.com", "other, EXAMPLE.com", false},
      {"api.example.com", "ample.com", true},
      {"api.example.com", "*.example.com", false},
      {"example.com", ".example.com", true},
      {"example.com:6443", "example.com:6443", false},
      {"example.com:6443", "example.com:443", true},
      {"10.15.0.1", "10.0.0.0/12", false},
      {"10.16.0.1", "10.0.0.0/12", true},
      {"10.0.0.1:6443", "10.0.0.1", false},
      {"10.0.0.1", "0.1", true},
      {"[fd00::1]", "fd00::/8", false},
      {"[fd00::1]:6443", "fd00:0::1", false},
      {"127.0.0.9", "", false},
      {"[::1]", "", false},
      {"localhost", "", false},
  }));
  CAPTURE(server, no_proxy);
  const auto proxy = choose_proxy(url(server), "", {.https_proxy = "p:3128", .no_proxy = no_proxy});
  CHECK(proxy->has_value() == proxied);
}

TEST_CASE("proxy-url beats the variables") {
  const auto proxy = choose_proxy(url("localhost"), "own", {.https_proxy = "p", .no_proxy = "*"});
  CHECK((*proxy)->authority() == "own:80");
}

TEST_CASE("a proxy that cannot be used is a problem, and its password is not shown") {
  for (const char* text : {"socks5://me:hunter2@p", "http://me:hunter2@p:x"}) {
    CHECK_THAT(choose_proxy(url("a"), text, {}).problem(),
               contains("proxy") && !contains("hunter2"));
  }
}

}  // namespace
}  // namespace pulld::watch

#include "watch/api/http.hpp"

#include "pulld/base/limits.hpp"
#include "support/catch.hpp"

namespace pulld::watch {
namespace {

using namespace std::chrono_literals;
using test::contains;

struct Response {
  HttpHead head;
  std::string body;
  ResponseParser parser{{.head = [this](const HttpHead& received) { head = received; },
                         .body = [this](std::string_view bytes) { body += bytes; }},
                        false};
};

TEST_CASE_METHOD(Response, "a chunked body is passed on as it comes") {
  const std::string start = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nabc";
  for (const char& c : start) REQUIRE(parser.feed({&c, 1}).empty());
  CHECK(head.status == 200);
  CHECK(body == "abc");
  CHECK_FALSE(parser.done());
  CHECK(parser.feed("de\r\n0\r\n\r\n").empty());
  CHECK(body == "abcde");
  CHECK(parser.reusable());
}

TEST_CASE_METHOD(Response, "an empty chunked body may come a byte at a time") {
  const std::string all = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
  for (const char& c : all) REQUIRE(parser.feed({&c, 1}).empty());
  CHECK(parser.reusable());
}

TEST_CASE_METHOD(Response, "Retry-After is read and capped") {
  const auto [text, expected] = GENERATE(table<std::string, Duration>(
      {{"7", 7s}, {"99999", 10min}, {"-1", 0s}, {"Fri, 31 Dec 1999 23:59:59 GMT", 0s}}));
  CHECK(parser.feed("HTTP/1.1 429 X\r\nretry-after: " + text + "\r\n\r\n").empty());
  CHECK(head.retry_after == expected);
}

TEST_CASE_METHOD(Response, "the end of a connection completes only a body without a length") {
  SECTION("without") {
    CHECK(parser.feed("HTTP/1.1 200 OK\r\n\r\nab").empty());
    CHECK(parser.feed_end().empty());
    CHECK_FALSE(parser.reusable());
  }
  SECTION("with") {
    CHECK(parser.feed("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab").empty());
    CHECK(parser.feed_end() == "the connection was closed");
  }
  SECTION("before any answer") {
    CHECK(parser.feed_end() == "the connection was closed");
  }
}

TEST_CASE_METHOD(Response, "what is not HTTP is refused") {
  SECTION("another protocol") {
    CHECK_THAT(parser.feed("SSH-2.0-OpenSSH\r\n\r\n"), contains("not HTTP"));
  }
  SECTION("a chunk's head without an end") {
    CHECK(parser.feed("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;").empty());
    CHECK_THAT(parser.feed(std::string(limits::api_header_bytes, 'x')), contains("too long"));
  }
}

}  // namespace
}  // namespace pulld::watch

#include <string>
#include <variant>

#include "pulld/base/limits.hpp"
#include "pulld/runtime/methods.hpp"
#include "server/pinning.hpp"
#include "server/trace_headers.hpp"
#include "support/catch.hpp"
#include "support/wire.hpp"

namespace pulld::server {
namespace {

namespace methods = runtime::methods;
namespace wire = test::wire;
using wire::field;

constexpr int pinned_field = 8;

config::Settings pinning(const std::string& pattern) {
  return {.pinned_images = {std::get<image::Pattern>(image::parse_pattern(pattern))}};
}

// Out of order, and with a field from a later CRI.
std::string listed(int name_field, const std::string& name) {
  return field(99, "later") + wire::integer_field(4, 1234) + field(name_field, name) +
         field(1, "sha256:id") + field(7, field(1, "spec"));
}

const std::string nginx = listed(2, "docker.io/library/nginx:1");
const std::string redis = listed(2, "docker.io/library/redis:1");

std::string after(const config::Settings& settings, std::string_view method, std::string reply,
                  const std::set<std::string>& asked_by_digest = {}) {
  pin_images(settings, asked_by_digest, method, reply);
  return reply;
}

TEST_CASE("a pinned image is marked in each reply that lists it, and keeps its other fields") {
  const auto method = GENERATE(methods::list_images, methods::stream_images, methods::image_status);
  const std::string reply = after(pinning("nginx"), method, field(1, nginx) + field(2, "info"));
  const std::string marked = wire::get(reply, 1);
  CHECK(wire::get_integer(marked, pinned_field) == 1);
  for (const int number : {1, 2, 7, 99})
    CHECK(wire::get(marked, number) == wire::get(nginx, number));
  CHECK(wire::get_integer(marked, 4) == 1234);
  CHECK(marked.size() == nginx.size() + 2);
  CHECK(wire::get(reply, 2) == "info");
}

const std::string digest_name = "docker.io/library/nginx@sha256:" + std::string(64, 'a');
const std::string by_digest = listed(3, digest_name);

std::vector<std::uint64_t> pins_in(const std::string& reply) {
  std::vector<std::uint64_t> pins;
  for (const std::string& image : wire::all(reply, 1))
    pins.push_back(wire::get_integer(image, pinned_field));
  return pins;
}

TEST_CASE("a tag or a digest pins its image and no other") {
  const std::string image = GENERATE(nginx, by_digest);
  CHECK(pins_in(after(pinning("nginx"), methods::list_images, field(1, image) + field(1, redis))) ==
        std::vector<std::uint64_t>{1, 0});
}

TEST_CASE("a pin follows its tag, and leaves an image that someone has named by digest") {
  using Pins = std::vector<std::uint64_t>;
  const std::string both = field(1, nginx) + field(1, by_digest);
  CHECK(pins_in(after(pinning("nginx"), methods::list_images, both)) == Pins{1, 0});
  CHECK(pins_in(after(pinning("nginx"), methods::image_status, field(1, by_digest))) == Pins{0});
  CHECK(pins_in(after(pinning("nginx"), methods::list_images, both, {digest_name})) == Pins{1, 1});
  CHECK(pins_in(after(pinning(digest_name), methods::list_images, both)) == Pins{0, 1});
}

TEST_CASE("a reply with nothing to mark keeps its very bytes") {
  const std::string reply = field(1, nginx);
  CHECK(after({}, methods::list_images, reply) == reply);
  CHECK(after(pinning("redis"), methods::list_images, reply) == reply);
  CHECK(after(pinning("nginx"), methods::image_fs_info, reply) == reply);
  CHECK(after(pinning("nginx"), methods::list_images, reply + "\xff") == reply + "\xff");
  CHECK(after(pinning("nginx"), methods::image_status, "").empty());
  const std::string already = field(1, nginx + wire::integer_field(pinned_field, 1));
  CHECK(after(pinning("nginx"), methods::image_status, already) == already);
}

// Fills the reply up with an unknown field, until it is `room` bytes short of the limit.
std::string nearly_full(const std::string& reply, std::size_t room) {
  constexpr std::size_t tag_and_length = 6;
  const std::size_t size = limits::message_bytes - room;
  std::string full = reply + field(70, std::string(size - reply.size() - tag_and_length, 'x'));
  REQUIRE(full.size() == size);
  return full;
}

TEST_CASE("pinning marks only as many images as fit into the largest message") {
  const auto method = GENERATE(methods::list_images, methods::stream_images, methods::image_status);
  const std::size_t room = GENERATE(0, 1, 2, 3, 4);
  const std::string one = field(1, nginx);
  const std::string images = method == methods::image_status ? one : one + one;
  const std::string reply = after(pinning("nginx"), method, nearly_full(images, room));

  CHECK(reply.size() <= limits::message_bytes);
  const auto marked = wire::all(reply, 1);
  for (std::size_t i = 0; i < marked.size(); ++i) {
    CHECK(wire::get_integer(marked[i], pinned_field) == (room >= 2 * (i + 1) ? 1 : 0));
  }
}

TEST_CASE("a mark that makes an image's length take one more byte needs room for that too") {
  const std::string image = nginx + field(98, std::string(127 - nginx.size() - 3, 'x'));
  REQUIRE(image.size() == 127);
  const auto marked_with = [&](std::size_t room) {
    const std::string reply =
        after(pinning("nginx"), methods::list_images, nearly_full(field(1, image), room));
    return wire::get_integer(wire::get(reply, 1), pinned_field) == 1;
  };
  CHECK_FALSE(marked_with(2));
  CHECK(marked_with(3));
}

TEST_CASE("only well-formed trace headers are passed on") {
  const rpc::Headers traced{{"traceparent", "00-ab-cd-01"},
                            {"tracestate", "a=1"},
                            {"tracestate", "b=2"},
                            {"baggage", std::string(8'192, 'x')}};
  rpc::Headers received{{"containerd-lease", "theirs"}, {"containerd-namespace", "moby"},
                        {"user-agent", "kubelet"},      {"baggage", "line\nbreak"},
                        {"baggage", "caf\xc3\xa9"},     {"baggage", std::string(20'000, 'x')}};
  received.insert(received.end(), traced.begin(), traced.end());
  CHECK(trace_headers(received) == traced);
}

}  // namespace
}  // namespace pulld::server

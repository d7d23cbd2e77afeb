#include <string>
#include <variant>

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

std::string after(const config::Settings& settings, std::string_view method, std::string reply) {
  pin_images(settings, method, reply);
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

TEST_CASE("a tag or a digest pins its image and no other") {
  const std::string by_digest = listed(3, "docker.io/library/nginx@sha256:" + std::string(64, 'a'));
  const auto images = wire::all(after(pinning("nginx"), methods::list_images,
                                      field(1, nginx) + field(1, redis) + field(1, by_digest)),
                                1);
  REQUIRE(images.size() == 3);
  CHECK(wire::get_integer(images[0], pinned_field) == 1);
  CHECK(wire::get_integer(images[1], pinned_field) == 0);
  CHECK(wire::get_integer(images[2], pinned_field) == 1);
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

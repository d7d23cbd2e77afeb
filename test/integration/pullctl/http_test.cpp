#include <sys/socket.h>

#include <algorithm>

#include "console.hpp"
#include "pulld/base/limits.hpp"
#include "support/catch.hpp"
#include "support/net.hpp"

namespace pulld::test {
namespace {

std::string exchange(int port, const std::string& request) {
  const Descriptor connection = connect_tcp(port);
  send_all(connection, request);
  return receive_all(connection);
}

bool hung_up(const Descriptor& connection) {
  char byte = 0;
  const ssize_t size = ::recv(connection.get(), &byte, 1, MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno == ECONNRESET);
}

TEST_CASE("health is pulld's own, and readiness follows the runtime") {
  Console node;
  const int port = node.pulld.metrics_port();
  CHECK(http_get(port, "/readyz?verbose").status == 200);
  node.runtime.stop();
  CHECK(eventually([&] { return http_get(port, "/readyz").status == 503; }));
  CHECK(http_get(port, "/healthz").status == 200);
  node.runtime.start();
  CHECK(eventually([&] { return http_get(port, "/readyz").status == 200; }));
}

TEST_CASE("HTTP only reads, and names no image or pod") {
  Console node;
  const int port = node.pulld.metrics_port();
  node.enqueue({.image = "r.test/covert", .pod_namespace = "covert", .pod_name = "covert"});
  CHECK_THAT(node.pulld.metrics(), contains("r.test") && !contains("covert"));
  CHECK(http_get(port, "/").status == 404);
  CHECK(exchange(port, "POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi")
            .starts_with("HTTP/1.1 405"));
  CHECK(exchange(port, "HEAD /healthz HTTP/1.1\r\n\r\n").ends_with("Content-Length: 3\r\n\r\n"));
  CHECK(exchange(port, "\x16\x03\x01 hello\r\n\r\n").starts_with("HTTP/1.1 400"));
}

TEST_CASE("a request has a size limit") {
  Console node;
  const auto answer_to = [&](std::size_t padding) {
    return exchange(node.pulld.metrics_port(),
                    "GET /healthz HTTP/1.1\r\nX: " + std::string(padding, 'x') + "\r\n\r\n");
  };
  CHECK(answer_to(limits::http_request_bytes - 100).starts_with("HTTP/1.1 200"));
  CHECK(answer_to(limits::http_request_bytes).starts_with("HTTP/1.1 431"));
}

TEST_CASE("a request that never ends is dropped") {
  Console node;
  const Descriptor slow = connect_tcp(node.pulld.metrics_port());
  REQUIRE(send_all(slow, "GET /metr"));
  CHECK(eventually([&] { return hung_up(slow); }));
}

TEST_CASE("idle connections are bounded, and cannot lock a scraper out") {
  Console node;
  const int port = node.pulld.metrics_port();
  std::vector<Descriptor> idle(3 * limits::http_connections);
  for (Descriptor& connection : idle) connection = connect_tcp(port);
  CHECK(http_get(port, "/healthz").status == 200);
  const auto open = std::ranges::count_if(idle, [](const auto& one) { return !hung_up(one); });
  CHECK(static_cast<std::size_t>(open) < limits::http_connections);
}

TEST_CASE("a taken port is not fatal, and is claimed once it is free") {
  Console node;
  const int port = node.pulld.metrics_port();
  node.pulld.stop();
  write_file(
      node.dir / "port_holder.yaml",
      "apiVersion: pulld.config/v1\nkind: PulldConfiguration\nmetricsBindAddress: 127.0.0.1:" +
          std::to_string(port) + "\n");
  const Path drop_ins = node.dir.path();
  Pulld port_holder{{.runtime_socket = node.runtime.socket(), .flags = {"--config-dir", drop_ins}}};
  REQUIRE(eventually([&] { return http_get(port, "/healthz").status == 200; }));

  node.pulld.start();
  node.pulld.wait_for_log("cannot serve metrics");
  CHECK(node.ctl({"status"}).status == 0);
  port_holder.stop();
  CHECK(eventually([&] { return http_get(port, "/healthz").status == 200; }));
}

}  // namespace
}  // namespace pulld::test

#include "e2e/containerd/rig.hpp"

#include "support/wire.hpp"

namespace pulld::test {

Rig::Rig(const std::string& config, const NodeOptions& options)
    : node{options}, pulld{node.start_pulld(config)} {
  node.trust(registry.host());
}

Call Rig::pull(const std::string& name, const std::string& pod) {
  return pulld.client().pull({.image = registry.reference(name), .pod_name = pod});
}

void Rig::measure_link() {
  registry.add(sized_image("yardstick", 16 * megabyte));
  registry.limit_rate("yardstick", 10 * megabyte);
  check_pulled(pull("yardstick"), "yardstick");
}

Call Rig::pull_halfway(const std::string& name) {
  registry.add(sized_image(name, 26 * mebibyte));
  registry.close_gate(name, 0.5);
  Call call = pull(name);
  // containerd writes whole mebibytes, so each of the two layers shows 6 of its 6.5.
  wait_for("half of " + name, [&] { return node.partial_bytes() >= 12 * mebibyte; });
  return call;
}

void Rig::await_callers(int count) {
  wait_for("waiting callers", [&] { return pulld.metric("pulld_waiting_callers") == count; });
}

void Rig::await_sent(const std::string& name, Bytes bytes) {
  wait_for("bytes of " + name, [&] { return registry.traffic(name).layer_bytes >= bytes; });
}

void Rig::check_pulled(const Call& call, const std::string& name) {
  INFO("pulling " << name);
  const bool answered = eventually([&] { return call.done(); });
  INFO(tail(pulld.log_file()));
  INFO((answered ? "" : run(pulld.ctl({"status"})).out));
  REQUIRE(answered);
  CHECK(wire::get(call.wait().body(), 1) == registry.image(name).id);
  CHECK(node.runtime().has_image(registry.reference(name)));
}

void Rig::check_resumed(const std::string& name) const {
  // What was in buffers is lost. Starting again would cost three times as much, or more.
  constexpr Bytes in_flight = 4 * mebibyte;
  INFO(tail(pulld.log_file()));
  CHECK(registry.traffic(name).range_requests > 0);
  CHECK(registry.traffic(name).layer_bytes <= registry.image(name).payload_bytes + in_flight);
}

}  // namespace pulld::test

#include "integration/rig.hpp"

#include <exception>

#include "support/catch.hpp"

namespace pulld::test {

Rig::Rig(const std::string& config, const Environment& env, Runtime kind)
    : runtime{dir / "runtime.sock"},
      leases{kind == Runtime::with_leases ? std::optional{FakeLeases{runtime}} : std::nullopt},
      pulld{{.runtime_socket = runtime.socket(), .config = config, .env = env}} {
  wait_for("pulld to find the runtime",
           [&] { return pulld.metric("pulld_runtime_reachable") == 1; });
}

Rig::~Rig() {
  try {
    const int status = pulld.process().running() ? pulld.stop() : pulld.process().wait();
    INFO(tail(pulld.log_file(), 60));
    CHECK(status == 0);
  } catch (const std::exception& error) {
    FAIL_CHECK(error.what());
  }
}

Call Rig::pull(const std::string& image, const std::string& pod_namespace) {
  return pulld.client().pull({.image = image, .pod_namespace = pod_namespace});
}

Call Rig::enqueue(const PullRequest& request) {
  const auto before = static_cast<std::size_t>(pulld.metric("pulld_waiting_callers"));
  Call call = pulld.client().pull(request);
  await_callers(before + 1);
  return call;
}

void Rig::await_callers(std::size_t count) const {
  wait_for(std::to_string(count) + " waiting callers",
           [&] { return pulld.metric("pulld_waiting_callers") == static_cast<double>(count); });
}

void Rig::pause() const {
  REQUIRE(run(pulld.ctl({"pause"})).status == 0);
}

void Rig::resume() const {
  REQUIRE(run(pulld.ctl({"resume"})).status == 0);
}

void Rig::reload(const std::string& config) {
  const double before = pulld.metric("pulld_config_reloads_total");
  pulld.write_config(config);
  pulld.process().signal(SIGHUP);
  wait_for("the reload", [&] { return pulld.metric("pulld_config_reloads_total") > before; });
}

std::vector<std::string> Rig::started() const {
  std::vector<std::string> images;
  for (const RuntimeCallPtr& call : runtime.pulls()) images.push_back(call->image());
  return images;
}

long own_wakeups(pid_t pid) {
  const std::string key = "\nvoluntary_ctxt_switches:";
  long sum = 0;
  const Path threads = "/proc/" + std::to_string(pid) + "/task";
  for (const auto& thread : std::filesystem::directory_iterator{threads}) {
    const std::string name = read_file(thread.path() / "comm");
    if (name != "pulld\n" && name != "rpc\n") continue;
    const std::string status = read_file(thread.path() / "status");
    sum += std::stol(status.substr(status.find(key) + key.size()));
  }
  return sum;
}

}  // namespace pulld::test

#include "health.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace pulld::setup {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds time_to_start = 60s;
// An idle kubelet asks for the disk's usage every 10 s.
constexpr std::chrono::seconds time_between_calls = 15s;

}  // namespace

void Health::require_same_run(const std::string& unit, const std::string& invocation) const {
  if (!invocation.empty() && services_.invocation(unit) == invocation) return;
  throw std::runtime_error(fmt::format("{} exited: {}", unit, services_.last_words(unit)));
}

void Health::await_runtime(const std::string& unit) const {
  const std::string invocation = services_.invocation(unit);
  std::optional<std::string> error;
  await(environment_, time_to_start, [&] {
    require_same_run(unit, invocation);
    error = environment_.try_image_call(socket_);
    // containerd registers its services before it listens, so a missing one will not come.
    return !error || error->find("unknown service") != std::string::npos;
  });
  if (error) {
    throw std::runtime_error(fmt::format("an image call fails since {} restarted: {} ({})", unit,
                                         *error, services_.last_words(unit)));
  }
}

void Health::await_steady(const std::string& unit) const {
  settle(unit, services_.invocation(unit));
}

void Health::await_kubelet(const std::string& unit) const {
  const std::string invocation = services_.invocation(unit);
  const bool connected = await(environment_, time_to_start, [&] {
    require_same_run(unit, invocation);
    return environment_.ask_daemon(socket_).kubelet_connected;
  });
  if (!connected) {
    throw std::runtime_error(fmt::format("{} made no image call to pulld within {} s: {}", unit,
                                         time_to_start.count(), services_.last_words(unit)));
  }
  settle(unit, invocation);
}

void Health::settle(const std::string& unit, const std::string& invocation) const {
  await(environment_, time_to_settle, [&] {
    require_same_run(unit, invocation);
    return false;
  });
}

bool Health::kubelet_is(bool connected) const {
  return await(environment_, connected ? time_between_calls : time_to_settle,
               [&] { return environment_.ask_daemon(socket_).kubelet_connected == connected; });
}

}  // namespace pulld::setup

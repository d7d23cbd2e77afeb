#include "pre_pulls.hpp"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "pull_request.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::engine {
namespace {

namespace log = telemetry::log;

constexpr Duration first_back_off = std::chrono::seconds{5};
constexpr Duration longest_back_off = std::chrono::minutes{5};

}  // namespace

PrePulls::PrePulls(boost::asio::io_context& io, Host host) : io_{io}, host_{std::move(host)} {}

void PrePulls::want(const std::vector<std::string>& images) {
  const std::set<std::string> listed{images.begin(), images.end()};
  std::vector<scheduler::CallerId> dropped;
  std::erase_if(wanted_, [&](const auto& entry) {
    const auto& caller = entry.second.caller;
    if (caller && listed.contains(entry.first)) return false;
    if (caller) dropped.push_back(*caller);
    return true;
  });
  for (const scheduler::CallerId caller : dropped) host_.withdraw(caller);

  for (const std::string& image : images) {
    if (wanted_.try_emplace(image, io_).second) submit(image);
  }
}

void PrePulls::submit(const std::string& image) {
  const scheduler::CallerId caller = host_.submit(
      {.request = anonymous_pull_request(image), .priority = scheduler::Priority::background},
      [this, image](const rpc::Reply& reply, bool worth_retrying) {
        answered(image, reply, worth_retrying);
      });
  // A refusal comes before submit returns.
  const auto found = wanted_.find(image);
  if (found != wanted_.end() && !found->second.retry.due()) found->second.caller = caller;
}

void PrePulls::answered(const std::string& image, const rpc::Reply& reply, bool worth_retrying) {
  const auto found = wanted_.find(image);
  if (found == wanted_.end()) return;
  if (!worth_retrying) {
    if (!reply.status.ok()) {
      log::warning("pre-pull given up until the next reload",
                   {{"image", image}, {"error", redact(reply.status.message)}});
    }
    wanted_.erase(found);
    return;
  }
  Wanted& wanted = found->second;
  wanted.caller.reset();
  wanted.back_off = std::clamp(2 * wanted.back_off, first_back_off, longest_back_off);
  wanted.retry.after(wanted.back_off, [this, image] { submit(image); });
  log::info("pre-pull will be tried again", {{"image", image}, {"delay", wanted.back_off}});
}

}  // namespace pulld::engine

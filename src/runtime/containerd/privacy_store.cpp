#include "privacy_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "images.hpp"
#include "proto/cri.pb.h"
#include "pulld/runtime/classify.hpp"
#include "pulld/runtime/methods.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::runtime {
namespace {

namespace log = telemetry::log;
using namespace std::chrono_literals;

constexpr std::string_view key_prefix = "pulld-mark-";
constexpr Duration short_patience = 3s;
constexpr Duration long_patience = 30s;  // containerd collects garbage before it answers a removal.
constexpr Duration load_retry_delay = 5s;
// These are enough to learn whether the whole runtime hangs, or only its leases.
constexpr int load_tries = 3;

}  // namespace

PrivacyStore::PrivacyStore(boost::asio::io_context& io, Client& client, const Backend& backend)
    : client_{client}, backend_{backend}, timer_{io}, load_timer_{io}, rest_timer_{io} {}

void PrivacyStore::runtime_changed() {
  if (backend_.state.reachable) load_marks();
}

// A runtime that answers CRI but not this must not keep every container from starting.
void PrivacyStore::load_marks() {
  if (loaded_ || !backend_.state.reachable || std::exchange(loading_, true)) return;
  auto listed = [this](const rpc::Status& status, const std::vector<LeaseInfo>& leases) {
    loading_ = false;
    for (const LeaseInfo& lease : leases) {
      if (lease.purpose != LeasePurpose::mark || !lease.id.starts_with(key_prefix)) continue;
      guard_.adopt({.key = lease.id, .name = lease.image, .public_ids = lease.public_ids});
    }
    loaded_ = status.ok() || status.code == rpc::Code::unimplemented;
    const bool timed_out = status.code == rpc::Code::deadline_exceeded;
    const bool may_answer_soon =
        is_away(status) || (timed_out && (backend_.state.hung || ++unanswered_loads_ < load_tries));
    if (!may_answer_soon) set_known();
    if (!loaded_) load_timer_.after(known_ ? load_retry_delay : 100ms, [this] { load_marks(); });
  };
  containerd_.list_leases(within(short_patience), std::move(listed));
}

void PrivacyStore::set_known() {
  known_ = true;
  for (const auto& [number, known] : std::exchange(awaiting_marks_, {})) known();
}

rpc::Cancel PrivacyStore::when_known(std::function<void()> known) {
  awaiting_marks_.emplace(++waits_begun_, std::move(known));
  return [this, number = waits_begun_] { awaiting_marks_.erase(number); };
}

void PrivacyStore::hide(std::string_view method, Instant asked_at, std::string& reply) const {
  if (!guard_.may_hide(asked_at)) return;
  const auto is_hidden = [&](const cri::Image& image) {
    return guard_.hides(to_image(image), asked_at);
  };
  if (method == methods::image_status) {
    cri::ImageStatusResponse response;
    if (response.ParseFromString(reply) && response.has_image() && is_hidden(response.image())) {
      reply.clear();
    }
  } else if (method == methods::list_images || method == methods::stream_images) {
    cri::ListImagesResponse response;
    if (!response.ParseFromString(reply)) return;
    auto& images = *response.mutable_images();
    const auto hidden = std::remove_if(images.begin(), images.end(), is_hidden);
    if (hidden == images.end()) return;
    images.erase(hidden, images.end());
    reply = response.SerializeAsString();
  }
}

void PrivacyStore::when_at_rest(Duration patience, std::function<void()> done) {
  at_rest_ = std::move(done);
  rest_timer_.after(patience, [this] {
    if (exposed() > 0 && known_) {
      log::warning("a private image may be left on the node until pulld's next start");
    }
    std::exchange(at_rest_, nullptr)();
  });
  wake_at(now());
}

void PrivacyStore::report_rest() {
  if (!at_rest_ || !guard_.at_rest()) return;
  rest_timer_.cancel();
  std::exchange(at_rest_, nullptr)();
}

void PrivacyStore::list_images(
    std::function<void(std::optional<std::vector<privacy::Image>>)> done) {
  runtime::list_images(client_, std::move(done));
}

void PrivacyStore::list_used(std::function<void(std::set<std::string>)> done) {
  client_.call(
      {.method = std::string{methods::list_containers}, .deadline = within(short_patience)},
      std::string{}, [done = std::move(done)](const rpc::Reply& reply) {
        cri::ListContainersResponse response;
        done(response.ParseFromString(reply.body) ? images_in_use(response)
                                                  : std::set<std::string>{});
      });
}

void PrivacyStore::remove_image(const std::string& id, std::function<void()> done) {
  cri::RemoveImageRequest request;
  request.mutable_image()->set_image(id);
  client_.call({.method = std::string{methods::remove_image}, .deadline = within(long_patience)},
               request.SerializeAsString(), [id, done = std::move(done)](const rpc::Reply& reply) {
                 log::debug("removed a private image's record",
                            {{"id", id}, {"error", reply.status.message}});
                 done();
               });
}

void PrivacyStore::write_mark(const privacy::Mark& mark, Done done) {
  containerd_.create_mark(
      mark, within(short_patience),
      [done = std::move(done)](const rpc::Status& status) { done(status.ok()); });
}

void PrivacyStore::erase_mark(const std::string& key, Done done) {
  containerd_.delete_lease(key, within(long_patience),
                           [done = std::move(done)](const rpc::Status& status) {
                             done(status.ok() || status.code == rpc::Code::not_found);
                           });
}

std::string PrivacyStore::new_key() {
  return fmt::format("{}{:08x}{:08x}", key_prefix, random_(), random_());
}

void PrivacyStore::wake_at(Instant when) {
  timer_.at(when, [this] {
    guard_.advance();
    report_rest();
  });
}

}  // namespace pulld::runtime

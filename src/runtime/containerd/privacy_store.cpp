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

// A pull that ends also names its image by digest.
bool has_only_tags(const privacy::Image& image) {
  return !image.names.empty() && std::ranges::none_of(image.names, [](const std::string& name) {
    return name.find('@') != std::string::npos;
  });
}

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
  if (std::exchange(known_, true)) return;
  guard_.end_adoption();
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

void PrivacyStore::find_open(const std::vector<privacy::Image>& images, FoundOpen done) {
  auto listed = [this, images, done = std::move(done)](const rpc::Reply& reply) {
    cri::ListContainersResponse response;
    if (!reply.status.ok() || !response.ParseFromString(reply.body)) return done({});
    const std::set<std::string> used = images_in_use(response);
    const auto is_used = [&used](const std::string& name) { return used.contains(name); };
    std::set<std::string> open;
    std::vector<std::string> maybe_imported;
    for (const privacy::Image& image : images) {
      if (is_used(image.id) || std::ranges::any_of(image.names, is_used)) {
        open.insert(image.id);
      } else if (has_only_tags(image)) {
        maybe_imported.push_back(image.id);
      }
    }
    add_imported(std::move(maybe_imported), std::move(open), done);
  };
  client_.call(
      {.method = std::string{methods::list_containers}, .deadline = within(short_patience)},
      std::string{}, std::move(listed));
}

// An image's id is the digest of its config, which a pull labels before it makes any record.
void PrivacyStore::add_imported(std::vector<std::string> ids, std::set<std::string> open,
                                FoundOpen done) {
  if (ids.empty()) return done(std::move(open));
  const std::string id = std::move(ids.back());
  ids.pop_back();
  containerd_.blob_info(
      id, within(short_patience),
      [this, id, ids = std::move(ids), open = std::move(open), done = std::move(done)](
          const rpc::Status& status, const BlobInfo& config) mutable {
        if (!status.ok() && status.code != rpc::Code::not_found) return done({});
        if (status.ok() && !config.from_registry) open.insert(id);
        add_imported(std::move(ids), std::move(open), std::move(done));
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

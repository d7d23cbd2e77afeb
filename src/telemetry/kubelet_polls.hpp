#pragma once

#include <optional>
#include <unordered_map>

#include "pulld/base/units.hpp"
#include "pulld/telemetry/telemetry.hpp"

namespace pulld::telemetry {

// Knows the kubelet by what it does even on an idle node: on one lasting connection it lists the
// images every 30 s. Most kubelets also ask about the disk every 10 s, but one that takes its
// statistics from cAdvisor, as on CRI-O, may never do so. crictl does both too, but only once.
class KubeletPolls {
 public:
  void connection_opened(int connection) { clients_.erase(connection); }

  void call_arrived(Instant now, int connection, Method method) {
    const bool lists = method == Method::list_images || method == Method::stream_images;
    if (!lists && method != Method::image_fs_info) return;
    Client& client = clients_.try_emplace(connection, Client{.first_poll = now}).first->second;
    client.listed |= lists;
    if (client.listed && now - client.first_poll >= lasting) seen_ = now;
  }

  [[nodiscard]] bool seen_lately(Instant now) const { return seen_ && now - *seen_ <= lately; }

 private:
  static constexpr Duration lasting = std::chrono::seconds{5};
  static constexpr Duration lately = std::chrono::minutes{2};

  struct Client {
    Instant first_poll;
    bool listed = false;
  };

  std::unordered_map<int, Client> clients_;  // By descriptor, which bounds it.
  std::optional<Instant> seen_;
};

}  // namespace pulld::telemetry

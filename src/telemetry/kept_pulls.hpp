#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/history.pb.h"

namespace pulld::telemetry {

namespace api = admin::v1;
namespace stored = history::v1;

// The finished pulls, within limits::history_bytes. Room is made first at the cost of what is over
// two days old, and then of a pod, an image or a namespace that takes more than its share.
class KeptPulls {
 public:
  void add(const stored::Entry& entry);
  // Gives entries from which add() makes the same again.
  void save(const std::function<void(const stored::Entry&)>& write) const;

  [[nodiscard]] api::HistoryResponse find(const api::HistoryRequest& request) const;

 private:
  // One pod, one image within a namespace, and one namespace.
  static constexpr std::size_t kinds_of_owner = 3;

  struct Record {
    std::size_t offset = 0;
    std::size_t size = 0;
    std::int64_t finished = 0;
    std::array<std::size_t, kinds_of_owner> owners{};  // Hashes.

    [[nodiscard]] std::size_t cost() const { return size + sizeof(Record); }
  };

  [[nodiscard]] std::string_view bytes_of(const Record& record) const;
  void make_room(std::int64_t now);
  void drop_oldest(const std::function<bool(const Record&)>& may_go);

  // One block, so that the records cannot pin the freed memory of the burst that made them.
  std::string bytes_;
  std::vector<Record> records_;  // Oldest first.
  std::size_t cost_ = 0;
  std::int64_t dropped_until_ = 0;
};

}  // namespace pulld::telemetry

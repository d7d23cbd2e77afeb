#include "kept_pulls.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "pulld/base/limits.hpp"
#include "pulld/base/redact.hpp"
#include "pulld/base/text.hpp"
#include "pulld/image/reference.hpp"

namespace pulld::telemetry {
namespace {

// Room is made for many records at a time, as that takes a pass over all.
constexpr std::size_t cost_after_trim = limits::history_bytes / 8 * 7;
constexpr std::chrono::seconds recent = std::chrono::days{2};
// For each kind of owner.
constexpr std::array shares{limits::history_bytes / 32, limits::history_bytes / 8,
                            limits::history_bytes / 4};

std::string_view last_part(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

class ImageFilter {
 public:
  explicit ImageFilter(const std::string& name)
      : as_recorded_{printable(redact_name(name))},
        wanted_{image::parse_reference(name)},
        any_path_{name.find('/') == std::string::npos},
        any_version_{name.find_first_of(":@", name.rfind('/') + 1) == std::string::npos} {}

  // A text that every spelling of the name has in it.
  [[nodiscard]] std::string_view clue() const {
    if (!wanted_) return as_recorded_;
    return last_part(wanted_->repository);
  }

  bool matches(const std::string& name) {
    if (!wanted_) return name == as_recorded_;
    // Names repeat, and parsing one takes far longer than looking it up.
    const auto [known, is_new] = verdicts_.try_emplace(name);
    if (is_new) known->second = is_wanted(name);
    return known->second;
  }

 private:
  [[nodiscard]] bool is_wanted_repository(const image::Reference& found) const {
    if (any_path_) return last_part(found.repository) == last_part(wanted_->repository);
    return found.repository == wanted_->repository &&
           image::canonical_registry(found.registry) ==
               image::canonical_registry(wanted_->registry);
  }

  [[nodiscard]] bool is_wanted(const std::string& name) const {
    const auto found = image::parse_reference(name);
    if (!found || !is_wanted_repository(*found)) return false;
    if (any_version_) return true;
    if (!wanted_->digest.empty()) return found->digest == wanted_->digest;
    // The reference has dropped a tag that stands beside a digest.
    return found->tag == wanted_->tag || name.find(":" + wanted_->tag + "@") != std::string::npos;
  }

  std::string as_recorded_;
  std::optional<image::Reference> wanted_;
  bool any_path_;
  bool any_version_;
  std::unordered_map<std::string, bool> verdicts_;
};

bool involves(const api::FinishedPull& pull, const api::Pod& wanted) {
  const auto is_wanted = [&wanted](const api::Pod& pod) {
    return pod.name() == wanted.name() &&
           (wanted.pod_namespace().empty() || pod.pod_namespace() == wanted.pod_namespace());
  };
  return is_wanted(pull.pod()) || std::ranges::any_of(pull.pods(), is_wanted, &api::PodWait::pod);
}

bool is_since(std::int64_t second, const api::Period& period) {
  return !period.has_since() || static_cast<double>(second) >= std::floor(period.since());
}

bool is_within(std::int64_t second, const api::Period& period) {
  return is_since(second, period) &&
         (!period.has_until() || static_cast<double>(second) <= period.until());
}

}  // namespace

void KeptPulls::add(const stored::Entry& entry) {
  dropped_until_ = std::max(dropped_until_, entry.dropped_until_unix_seconds());
  if (!entry.has_pull()) return;
  const api::FinishedPull& pull = entry.pull();
  const auto owner = [&pull](const std::string& part) {
    return std::hash<std::string>{}(pull.pod().pod_namespace() + '\n' + part);
  };
  const Record record{.size = pull.ByteSizeLong(),
                      .finished = pull.finished_unix_seconds(),
                      .owners = {owner(pull.pod().name()), owner(pull.image()), owner("")}};
  if (cost_ + record.cost() > limits::history_bytes) make_room(record.finished);
  // Pages that were never written to take no memory.
  bytes_.reserve(limits::history_bytes);
  records_.emplace_back(record).offset = bytes_.size();
  pull.AppendToString(&bytes_);
  cost_ += record.cost();
}

void KeptPulls::make_room(std::int64_t now) {
  drop_oldest([now](const Record& record) { return record.finished + recent.count() < now; });
  for (std::size_t kind = 0; kind < kinds_of_owner && cost_ > cost_after_trim; ++kind) {
    std::unordered_map<std::size_t, std::size_t> taken;
    for (const Record& record : records_) taken[record.owners.at(kind)] += record.cost();
    drop_oldest([&taken, kind](const Record& record) {
      std::size_t& its_owners = taken.at(record.owners.at(kind));
      if (its_owners <= shares.at(kind)) return false;
      its_owners -= record.cost();
      return true;
    });
  }
  drop_oldest([](const Record&) { return true; });

  std::size_t end = 0;
  for (Record& record : records_) {
    std::char_traits<char>::move(&bytes_[end], &bytes_[record.offset], record.size);
    record.offset = end;
    end += record.size;
  }
  bytes_.resize(end);
}

void KeptPulls::drop_oldest(const std::function<bool(const Record&)>& may_go) {
  auto kept = records_.begin();
  for (const Record& record : records_) {
    if (cost_ > cost_after_trim && may_go(record)) {
      cost_ -= record.cost();
      dropped_until_ = std::max(dropped_until_, record.finished);
    } else {
      *kept++ = record;
    }
  }
  records_.erase(kept, records_.end());
}

std::string_view KeptPulls::bytes_of(const Record& record) const {
  return std::string_view{bytes_}.substr(record.offset, record.size);
}

void KeptPulls::save(const std::function<void(const stored::Entry&)>& write) const {
  stored::Entry entry;
  entry.set_dropped_until_unix_seconds(dropped_until_);
  write(entry);
  entry.Clear();
  for (const Record& record : records_) {
    entry.mutable_pull()->ParseFromArray(bytes_of(record).data(), static_cast<int>(record.size));
    write(entry);
  }
}

api::HistoryResponse KeptPulls::find(const api::HistoryRequest& request) const {
  ImageFilter image{request.image()};
  const std::size_t most = request.last() > 0 ? request.last() : records_.size();
  api::HistoryResponse response;
  auto& found = *response.mutable_pulls();
  api::FinishedPull pull;
  for (auto record = records_.rbegin();
       record != records_.rend() && static_cast<std::size_t>(found.size()) < most; ++record) {
    const std::string_view bytes = bytes_of(*record);
    // Most records are ruled out without being parsed.
    if (!is_within(record->finished, request.period()) ||
        bytes.find(request.pod().name()) == std::string_view::npos ||
        bytes.find(image.clue()) == std::string_view::npos) {
      continue;
    }
    pull.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
    if ((!request.has_pod() || involves(pull, request.pod())) &&
        (request.image().empty() || image.matches(pull.image()))) {
      *found.Add() = std::move(pull);
    }
  }
  std::reverse(found.pointer_begin(), found.pointer_end());
  const bool is_full = request.last() > 0 && static_cast<std::size_t>(found.size()) == most;
  if (is_since(dropped_until_, request.period()) &&
      (!is_full || found.at(0).finished_unix_seconds() < dropped_until_)) {
    response.set_dropped_until_unix_seconds(dropped_until_);
  }
  return response;
}

}  // namespace pulld::telemetry

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/admin.pb.h"

// The output of `-o json`.
namespace pulld::ctl {

namespace api = admin::v1;

struct PullOutcome {
  std::string image;
  std::string image_ref;
  bool kept_private = false;
  std::optional<std::string> error;
};

enum class JsonLayout { indented, one_line };

std::string to_json(const api::StatusResponse& status, JsonLayout layout);
std::string to_json(const api::HistoryResponse& history);
std::string to_json(const api::ReportResponse& report);
std::string to_json(const api::WarmResponse& warmth);
std::string to_json(const api::CancelResponse& cancelled);
std::string to_json(const api::PauseRequest& pause);
std::string to_json(const api::ConfigResponse& config);
std::string to_json(const std::vector<PullOutcome>& outcomes);
std::string versions_json(const std::optional<std::string>& daemon_version);

}  // namespace pulld::ctl

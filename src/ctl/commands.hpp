#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "failure.hpp"
#include "pulld/base/units.hpp"
#include "pulld/setup/commands.hpp"

// pullctl's commands. Each prints its result, or throws a Failure.
namespace pulld::ctl {

struct Invocation {
  std::string socket;
  bool json = false;
};

struct PullOptions {
  std::vector<std::string> images;
  std::string priority;  // Empty leaves it to pulld's rules.
  std::string pod_namespace;
  std::string docker_config;  // "-" is standard input.
  std::string username;       // If set, the password is on standard input.
  bool for_all_pods = false;  // Otherwise an image that is pulled with a login is kept private.
};

struct CancelOptions {
  std::string id_or_image;
  std::string pod;  // "namespace/name"
};

Exit show_status(const Invocation& invocation);
// Runs until it is interrupted, through restarts of pulld.
Exit watch_status(const Invocation& invocation);
Exit pull(const Invocation& invocation, const PullOptions& options);
Exit cancel(const Invocation& invocation, const CancelOptions& options);
// Zero resumes.
Exit pause_admissions(const Invocation& invocation, Duration duration);
Exit show_history(const Invocation& invocation, std::size_t last);
// Fails unless every entry of prePullImages is present.
Exit show_warmth(const Invocation& invocation);
Exit show_config(const Invocation& invocation);
Exit show_version(const Invocation& invocation);

// For setup and doctor. Never throws.
setup::DaemonReport ask_daemon(const std::string& socket);

}  // namespace pulld::ctl

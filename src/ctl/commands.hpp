#pragma once

#include <optional>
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

// As they were typed. Each that is set narrows the answer.
struct Filters {
  std::optional<std::string> pod;  // "namespace/name", or a name in any namespace.
  std::optional<std::string> image;
  std::optional<std::string> since;
  std::optional<std::string> until;
  std::optional<unsigned> last;
};

Exit show_status(const Invocation& invocation, const Filters& filters);
// Runs until it is interrupted, through restarts of pulld.
Exit watch_status(const Invocation& invocation, const Filters& filters);
Exit pull(const Invocation& invocation, const PullOptions& options);
Exit cancel(const Invocation& invocation, const CancelOptions& options);
// Zero resumes.
Exit pause_admissions(const Invocation& invocation, Duration duration);
Exit show_history(const Invocation& invocation, const Filters& filters);
Exit show_report(const Invocation& invocation, const Filters& filters);
// Fails unless every entry of prePullImages is present.
Exit show_warmth(const Invocation& invocation);
Exit show_config(const Invocation& invocation);
Exit show_version(const Invocation& invocation);

// For setup and doctor. Never throws.
setup::DaemonReport ask_daemon(const std::string& socket);
std::optional<std::string> try_image_call(const std::string& socket);

}  // namespace pulld::ctl

#include "configuration.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "pulld/base/files.hpp"
#include "pulld/config/render.hpp"
#include "pulld/server/listening_socket.hpp"
#include "pulld/telemetry/log.hpp"

namespace pulld::daemon {
namespace {

namespace log = telemetry::log;

// Finds a runtime socket, configured or default, that leads to pulld's `own` socket.
std::optional<std::string> upstream_leading_to(const std::string& own,
                                               const config::Settings& settings) {
  std::vector<std::string> upstreams{config::usual_runtime_sockets.begin(),
                                     config::usual_runtime_sockets.end()};
  if (settings.runtime_socket) upstreams = {*settings.runtime_socket};
  for (const std::string& upstream : upstreams) {
    if (server::same_socket(own, upstream)) return upstream;
  }
  return std::nullopt;
}

bool holds(const std::string& path, const std::string& text) {
  try {
    return read_file(path, text.size()) == text;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace

config::Loaded load_checked(const config::Sources& sources,
                            const std::optional<std::string>& serving) {
  config::Loaded loaded = config::load(sources);
  if (!loaded.settings) return loaded;
  const std::string& configured = loaded.settings->listen_socket;
  for (const std::string& own : {configured, serving.value_or(configured)}) {
    if (const auto upstream = upstream_leading_to(own, *loaded.settings)) {
      return {.problems = {{.file = sources.file.value_or("configuration"),
                            .key = "containerRuntimeEndpoint",
                            .message = fmt::format("{} is the socket that pulld listens on ({}); "
                                                   "pulld cannot be its own upstream",
                                                   *upstream, own)}}};
    }
  }
  return loaded;
}

Configuration Configuration::start(config::Sources sources,
                                   std::optional<std::string> state_directory,
                                   std::optional<std::string> inherited_socket) {
  Configuration self;
  self.sources_ = std::move(sources);
  self.serving_ = std::move(inherited_socket);
  if (state_directory) self.last_good_path_ = *state_directory + "/last-good-config.yaml";

  std::optional<config::Settings> settings = self.read_files();
  if (!settings) {
    settings = self.read_last_good();
    self.using_last_good_ = true;
  }
  if (!settings) throw std::runtime_error{"cannot start until the configuration is mended"};
  self.running_ = self.wanted_ = *settings;
  if (!self.serving_) self.serving_ = settings->listen_socket;
  return self;
}

bool Configuration::reload() {
  const std::optional<config::Settings> settings = read_files();
  if (!settings) {
    log::error("reload failed; the settings stay as they are");
    return false;
  }
  wanted_ = *settings;
  running_ = config::after_reload(running_, wanted_);
  using_last_good_ = false;
  for (const std::string& key : config::keys_needing_restart(running_, wanted_)) {
    log::warning("this key needs a restart, and keeps its old value until then", {{"key", key}});
  }
  return true;
}

void Configuration::save_as_last_good() const {
  if (!last_good_path_ || using_last_good_) return;
  // Defaults are left out, so that a later version uses its own, as it would with the real files.
  const std::string text = config::render(wanted_, config::Keys::non_default);
  if (holds(*last_good_path_, text)) return;
  try {
    write_file_atomically(*last_good_path_, text, 0600);
  } catch (const std::system_error& error) {
    log::warning("cannot save the last good configuration", {{"error", error.what()}});
  }
}

std::string Configuration::discrepancy() const {
  if (using_last_good_) return "using the last good configuration: " + first_problem_;
  if (!first_problem_.empty()) return "reload failed: " + first_problem_;
  const std::vector<std::string> keys = config::keys_needing_restart(running_, wanted_);
  return keys.empty() ? "" : fmt::format("restart needed for {}", fmt::join(keys, ", "));
}

std::optional<config::Settings> Configuration::read_files() {
  config::Loaded loaded = load_checked(sources_, serving_);
  for (const config::Problem& problem : loaded.problems) log::error(config::describe(problem));
  first_problem_ = loaded.problems.empty() ? "" : config::describe(loaded.problems.front());
  return std::move(loaded.settings);
}

std::optional<config::Settings> Configuration::read_last_good() const {
  std::error_code unreadable;
  if (!last_good_path_ || !std::filesystem::exists(*last_good_path_, unreadable)) {
    return std::nullopt;
  }
  // The copy already includes the drop-ins and flags that applied when it was saved.
  config::Loaded loaded = load_checked({.file = last_good_path_}, serving_);
  for (const config::Problem& problem : loaded.problems) log::error(config::describe(problem));
  if (loaded.settings) {
    log::warning("the configuration is broken; serving with the last good one",
                 {{"file", *last_good_path_}});
  }
  return std::move(loaded.settings);
}

}  // namespace pulld::daemon

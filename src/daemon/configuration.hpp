#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pulld/config/load.hpp"

namespace pulld::daemon {

// config::load, plus what only the file system can tell: that pulld would be its own upstream.
// `serving` is the socket in use, if there is one already; it may differ from listenEndpoint.
config::Loaded load_checked(const config::Sources& sources,
                            const std::optional<std::string>& serving = std::nullopt);

// The settings in force and how they came to be. It logs every problem that it meets.
class Configuration {
 public:
  // With a state directory, each good configuration is saved there, and stands in for files that
  // are broken at a later start. Throws if there are no settings to serve with.
  static Configuration start(config::Sources sources, std::optional<std::string> state_directory,
                             std::optional<std::string> inherited_socket);

  // Reads the files again. If they are broken, it returns false and the settings stay.
  bool reload();
  // Call once the settings have proved fit to serve with. Failing to save is only a warning.
  void save_as_last_good() const;

  const config::Settings& settings() const { return running_; }
  bool using_last_good() const { return using_last_good_; }
  // How the files and the settings in force differ, for people; empty if they do not.
  std::string discrepancy() const;

 private:
  Configuration() = default;

  std::optional<config::Settings> read_files();
  std::optional<config::Settings> read_last_good() const;

  config::Sources sources_;
  std::optional<std::string> last_good_path_;
  std::optional<std::string> serving_;
  config::Settings running_;
  config::Settings wanted_;    // Differs from running_ in the keys that need a restart.
  std::string first_problem_;  // From the last time that the files were read.
  bool using_last_good_ = false;
};

}  // namespace pulld::daemon

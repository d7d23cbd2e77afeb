#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pulld/base/limits.hpp"
#include "result.hpp"

namespace boost::asio {
class io_context;
}

namespace pulld::watch {

struct PluginCommand {
  std::string program;  // Without a slash, it is looked up on PATH.
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;  // On top of this process's.

  bool operator==(const PluginCommand&) const = default;
};

// One run of a credential plugin. Destroying it kills the plugin, and nothing is called back.
class PluginRun {
 public:
  // Gets the standard output, never before the constructor has returned. It may destroy the run.
  using Done = std::function<void(Result<std::string>)>;

  // The plugin's standard error is discarded, as nobody can tell which parts of it are secret.
  PluginRun(boost::asio::io_context& io, const PluginCommand& command, const std::string& input,
            Done done, Duration time_limit = limits::plugin_time);
  PluginRun(const PluginRun&) = delete;
  PluginRun& operator=(const PluginRun&) = delete;
  ~PluginRun();

 private:
  class Child;
  std::shared_ptr<Child> child_;
};

}  // namespace pulld::watch

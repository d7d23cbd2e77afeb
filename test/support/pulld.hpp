#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "support/cri_client.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace pulld::test {

struct PulldOptions {
  Path runtime_socket;  // Empty is a path where nothing listens.
  std::string config;   // YAML lines, beside those for the kind and the three addresses.
  std::vector<std::string> flags;
  Environment env;
  Path program = built_program("pulld");
};

// A running pulld, with a folder, a socket and a metrics port of its own.
class Pulld {
 public:
  explicit Pulld(PulldOptions options);

  // Starts it again after stop(), and waits until its socket accepts.
  void start();
  // Signals the process that serves, and waits for all. Returns the exit status of the first.
  int stop(int signal_number = SIGTERM);
  // Has the process that serves hand over, and returns the new one once that has taken over.
  Descendant& hand_over();
  // Replaces PulldOptions::config in the file. It takes effect at SIGHUP or the next start().
  void write_config(const std::string& config);

  [[nodiscard]] Process& process() { return process_.value(); }
  [[nodiscard]] CriClient& client() { return client_; }
  [[nodiscard]] const TempDir& dir() const { return dir_; }
  [[nodiscard]] Path socket() const { return dir_ / "pulld.sock"; }
  [[nodiscard]] std::string endpoint() const { return "unix://" + socket().string(); }
  [[nodiscard]] Path config_file() const { return dir_ / "config.yaml"; }
  [[nodiscard]] Path log_file() const { return dir_ / "pulld.log"; }
  [[nodiscard]] int metrics_port() const { return metrics_port_; }

  // Of all its runs.
  [[nodiscard]] std::string log() const { return read_file(log_file()); }
  void wait_for_log(const std::string& text) const;

  // The text of /metrics.
  [[nodiscard]] std::string metrics() const;
  // The sum of the series of that name whose labels contain the text, as in
  // metric("pulld_pulls_total", R"(result="success")"). Throws if there is no such name.
  [[nodiscard]] double metric(const std::string& name, const std::string& labels = {}) const;

  // The command for pullctl with these arguments, aimed at this pulld.
  [[nodiscard]] Command ctl(const std::vector<std::string>& arguments) const;

 private:
  PulldOptions options_;
  TempDir dir_;
  int metrics_port_;
  std::optional<Process> process_;
  std::list<Descendant> successors_;
  CriClient client_;
};

}  // namespace pulld::test

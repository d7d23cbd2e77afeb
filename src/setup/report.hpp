#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "journal.hpp"

namespace pulld::setup {

struct SetupReport {
  std::string flavour;
  bool dry_run = false;
  bool undo = false;
  std::vector<Change> changes;
  std::vector<std::string> restarted;
  std::vector<std::string> restart_needed;
  std::vector<std::string> notes;
  std::string error;
};

struct Finding {
  enum class Severity { problem, warning };

  std::string check;  // A stable name, for scripts.
  Severity severity;
  std::string what;
  std::string fix;
};

struct DoctorReport {
  std::string flavour;
  std::vector<Finding> findings;
  std::vector<std::string> notes;  // What is worth knowing, and has no fix.
  std::vector<std::string> not_checked;

  void problem(std::string check, std::string what, std::string fix);
  void warning(std::string check, std::string what, std::string fix);
  bool healthy() const;
};

// The option with which setup restarts this unit, and checks the result.
const char* restart_option(const std::string& unit);

void print(const SetupReport& report, bool json, const Environment& environment);
void print(const DoctorReport& report, bool json, const Environment& environment);

}  // namespace pulld::setup

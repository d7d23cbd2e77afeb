#include "report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "edits.hpp"
#include "hosts_file.hpp"
#include "pulld/base/text.hpp"
#include "watch_files.hpp"

namespace pulld::setup {
namespace {

using nlohmann::json;

const char* action_of(const Change& change) {
  if (!change.after) return "removed";
  return change.before ? "changed" : "created";
}

std::string diff_of(const Change& change) {
  if (change.reader == Reader::mirrors) {
    return diff(change.path, without_header_values(change.before),
                without_header_values(change.after));
  }
  if (change.reader != Reader::watch) return diff(change.path, change.before, change.after);
  return diff(change.path, without_variable_values(change.before),
              without_variable_values(change.after));
}

const char* name_of(Finding::Severity severity) {
  return severity == Finding::Severity::problem ? "problem" : "warning";
}

void print_json(const json& value, std::ostream& out) {
  out << value.dump(2, ' ', true, json::error_handler_t::replace) << '\n';
}

json to_json(const SetupReport& report) {
  json changes = json::array();
  for (const Change& change : report.changes) {
    changes.push_back(
        {{"path", change.path}, {"action", action_of(change)}, {"diff", diff_of(change)}});
  }
  return {{"flavour", report.flavour},
          {"dryRun", report.dry_run},
          {"changes", std::move(changes)},
          {"restarted", report.restarted},
          {"restartNeeded", report.restart_needed},
          {"notes", report.notes},
          {"error", report.error.empty() ? json{} : json(report.error)}};
}

json to_json(const DoctorReport& report) {
  json findings = json::array();
  for (const Finding& finding : report.findings) {
    findings.push_back({{"check", finding.check},
                        {"severity", name_of(finding.severity)},
                        {"what", finding.what},
                        {"fix", finding.fix}});
  }
  return {{"flavour", report.flavour},
          {"healthy", report.healthy()},
          {"findings", std::move(findings)},
          {"notes", report.notes},
          {"notChecked", report.not_checked}};
}

}  // namespace

void DoctorReport::problem(std::string check, std::string what, std::string fix) {
  findings.push_back(
      {std::move(check), Finding::Severity::problem, std::move(what), std::move(fix)});
}

void DoctorReport::warning(std::string check, std::string what, std::string fix) {
  findings.push_back(
      {std::move(check), Finding::Severity::warning, std::move(what), std::move(fix)});
}

const char* restart_option(const std::string& unit) {
  return unit == "containerd.service" || unit == "crio.service" ? "--restart-runtime"
                                                                : "--restart-kubelet";
}

bool DoctorReport::healthy() const {
  return std::ranges::count(findings, Finding::Severity::problem, &Finding::severity) == 0;
}

void print(const SetupReport& report, bool json, const Environment& environment) {
  std::ostream& out = environment.out;
  if (json) return print_json(to_json(report), out);
  if (!report.flavour.empty()) out << "Node flavour: " << report.flavour << '\n';
  for (const Change& change : report.changes) {
    if (report.dry_run) {
      out << diff_of(change);
    } else {
      out << action_of(change) << ' ' << printable(change.path) << '\n';
    }
  }
  if (report.changes.empty() && report.error.empty()) out << "No file needs a change.\n";
  for (const std::string& unit : report.restarted) out << "restarted " << unit << '\n';
  for (const std::string& note : report.notes) out << printable(note) << '\n';
  for (const std::string& unit : report.restart_needed) {
    out << unit << " still runs with its old settings. Next: pullctl setup "
        << (report.undo ? "--undo " : "") << restart_option(unit) << '\n';
  }
  if (!report.error.empty()) environment.err << "pullctl: " << printable(report.error) << '\n';
}

void print(const DoctorReport& report, bool json, const Environment& environment) {
  std::ostream& out = environment.out;
  if (json) return print_json(to_json(report), out);
  if (!report.flavour.empty()) out << "Node flavour: " << report.flavour << '\n';
  for (const Finding& finding : report.findings) {
    out << name_of(finding.severity) << ": " << printable(finding.what) << '\n'
        << "    fix: " << printable(finding.fix) << '\n';
  }
  for (const std::string& note : report.notes) out << "note: " << note << '\n';
  for (const std::string& what : report.not_checked) out << "not checked: " << what << '\n';
  if (report.findings.empty()) out << "Nothing is wrong.\n";
}

}  // namespace pulld::setup

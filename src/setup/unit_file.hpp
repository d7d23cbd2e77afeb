#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pulld/base/tree.hpp"

namespace pulld::setup {

// A systemd service as its unit file, drop-ins and environment files define it.
struct Service {
  std::string exec_start;            // As written, with its variables.
  std::vector<std::string> command;  // As systemd would run it.
  std::vector<std::string> after;
  std::vector<std::string> wants;
  std::map<std::string, std::string> own_variables;  // From Environment=.
  std::vector<std::string> environment_files;
  std::map<std::string, std::string> variables;  // From both.
  std::string user;
  std::string working_directory;
  bool has_private_tmp = false;
  bool has_own_root = false;
};

// Where systemd looks for a program, and the PATH that it gives a service.
inline constexpr const char* systemd_path =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// The path of a command's program. One that is not installed yet is expected in /usr/bin.
std::string find_program(const Tree& node, const std::string& program);

// A specifier that depends on the machine, such as %H, stays as it is written.
std::optional<Service> read_service(const Tree& node, const std::string& unit);
bool has_unit(const Tree& node, const std::string& unit);
// The path that a socket unit listens on.
std::optional<std::string> listen_stream(const Tree& node, const std::string& unit);

// The path for one of setup's drop-ins.
std::string unit_drop_in(const std::string& unit, const std::string& name);

// One word of an ExecStart= line that stands for exactly this text.
std::string unit_quote(std::string_view word);

// Each value given to a flag, as "--name=value" or "--name value". A switch takes no second word,
// and alone means "true".
enum class FlagKind { with_value, is_switch };
std::vector<std::string> flag_values(const std::vector<std::string>& arguments,
                                     std::string_view flag, FlagKind kind = FlagKind::with_value);
// The last of them, which is the one in force.
std::optional<std::string> flag_value(const std::vector<std::string>& arguments,
                                      std::string_view flag, FlagKind kind = FlagKind::with_value);

}  // namespace pulld::setup

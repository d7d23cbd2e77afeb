#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pulld/config/problem.hpp"
#include "pulld/config/settings.hpp"

namespace pulld::config {

// As typed on the command line. Each is validated like the key that it overrides.
struct Flags {
  std::optional<std::string> serialize_image_pulls;
  std::optional<std::string> max_parallel_image_pulls;
  std::optional<std::string> registry_qps;
  std::optional<std::string> registry_burst;
  std::optional<std::string> container_runtime_endpoint;
};

struct Sources {
  std::optional<std::string> file;
  std::optional<std::string> drop_in_dir;  // A missing folder is empty.
  Flags flags;
};

struct Loaded {
  std::optional<Settings> settings;  // Set exactly when there are no problems.
  Problems problems;                 // All of them, in the order of files and lines.
  // The prePullImages that imagePolicy refuses. pulld runs with them; --check-config fails.
  Problems refused_pre_pulls;
};

// Flags beat drop-ins, which beat the file; defaults apply once, after merging. Reports what is
// wrong, unreadable files included, as problems and not by exceptions.
Loaded load(const Sources& sources);

// Whether load reads the file that has this path within the drop-in folder.
bool is_drop_in(const std::string& relative_path);

struct FileText {
  std::string path;  // Only named in problems.
  std::string text;
};

// What load does once it has read the files. Later ones beat earlier ones.
Loaded parse(const std::vector<FileText>& files, const Flags& flags = {});

}  // namespace pulld::config

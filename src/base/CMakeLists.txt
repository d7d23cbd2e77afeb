pulld_library(base absl::strings PkgConfig::RE2 PkgConfig::UTF8PROC nlohmann_json::nlohmann_json
  PUBLIC fmt::fmt)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS PULLD_VERSION="${PROJECT_VERSION}")

pulld_library(image PUBLIC pulld_base PRIVATE absl::strings PkgConfig::RE2 nlohmann_json::nlohmann_json)

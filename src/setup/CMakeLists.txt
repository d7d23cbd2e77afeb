find_path(DTL_INCLUDE_DIR dtl/dtl.hpp REQUIRED)
pulld_library(setup absl::strings PkgConfig::RE2 pulld_runtime_config nlohmann_json::nlohmann_json
  PUBLIC pulld_config pulld_base)
target_include_directories(pulld_setup SYSTEM PRIVATE ${DTL_INCLUDE_DIR})

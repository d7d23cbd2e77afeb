pulld_library(config PUBLIC pulld_base pulld_image pulld_scheduler
  PRIVATE absl::strings absl::time PkgConfig::RE2 PkgConfig::YAML)

pulld_library(runtime_config absl::strings PUBLIC pulld_base pulld_image PkgConfig::TOML)

pulld_library(config PUBLIC pulld_base pulld_image pulld_scheduler PRIVATE PkgConfig::YAML)

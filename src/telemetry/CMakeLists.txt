pulld_library(telemetry spdlog::spdlog PkgConfig::PROMETHEUS Threads::Threads
  PUBLIC pulld_base pulld_config pulld_scheduler)

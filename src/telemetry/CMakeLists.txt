pulld_library(telemetry spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::PROMETHEUS Threads::Threads
  PUBLIC pulld_base pulld_config pulld_scheduler)

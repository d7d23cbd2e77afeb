pulld_library(telemetry spdlog::spdlog nlohmann_json::nlohmann_json PkgConfig::PROMETHEUS Threads::Threads
  Boost::headers pulld_image pulld_proto_history
  PUBLIC pulld_base pulld_config pulld_scheduler)

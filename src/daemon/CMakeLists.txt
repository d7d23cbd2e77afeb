pulld_library(daemon
  PUBLIC pulld_config
  PRIVATE pulld_server pulld_engine pulld_runtime pulld_rpc pulld_telemetry pulld_proto_hand_over
          Boost::headers CLI11::CLI11 PkgConfig::SYSTEMD)

add_executable(pulld main.cpp)
target_link_libraries(pulld PRIVATE pulld_warnings pulld_daemon)
install(TARGETS pulld)

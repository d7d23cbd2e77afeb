find_package(OpenSSL 3 REQUIRED)

pulld_library(watch absl::strings absl::time Boost::headers CLI11::CLI11
  nlohmann_json::nlohmann_json OpenSSL::SSL PkgConfig::RE2 PkgConfig::SYSTEMD
  PUBLIC pulld_base pulld_config pulld_image pulld_proto_watch pulld_rpc pulld_runtime pulld_telemetry)

add_executable(pulld-watch main.cpp)
target_link_libraries(pulld-watch PRIVATE pulld_warnings pulld_watch)
install(TARGETS pulld-watch)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/pulld-watch.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)

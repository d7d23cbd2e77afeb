pulld_library(ctl pulld_config absl::time PkgConfig::GRPC PkgConfig::RE2 PkgConfig::UTF8PROC
  nlohmann_json::nlohmann_json PUBLIC pulld_base pulld_image pulld_rpc pulld_setup pulld_proto_admin)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completion.bash)
file(READ completion.bash completion)
configure_file(completion.hpp.in generated/completion.hpp @ONLY)

add_executable(pullctl main.cpp)
target_include_directories(pullctl PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(pullctl PRIVATE pulld_warnings pulld_ctl pulld_config pulld_setup CLI11::CLI11)

install(TARGETS pullctl)
install(FILES completion.bash RENAME pullctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/pullctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_SOURCE_DIR}/docs/man/pulld.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)

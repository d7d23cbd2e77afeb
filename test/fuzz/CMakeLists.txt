# Makes <name>_fuzzer, which scripts/fuzz builds with clang and runs on corpus/<name>. In any other
# build there is no libFuzzer to link, and the target is only there for clang-tidy and editors.
function(pulld_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINK;SOURCES")
  if(PULLD_SANITIZE MATCHES "fuzzer")
    add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${arg_SOURCES})
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE pulld_warnings ${arg_LINK})
endfunction()

pulld_fuzzer(config LINK pulld_config)
pulld_fuzzer(duration LINK pulld_config)
pulld_fuzzer(manifest LINK pulld_image)
pulld_fuzzer(pattern LINK pulld_image)
pulld_fuzzer(reference LINK pulld_image)
# These two take single files, as their libraries would bring in gRPC and Asio.
pulld_fuzzer(error SOURCES ${PROJECT_SOURCE_DIR}/src/runtime/classify.cpp LINK pulld_image)
pulld_fuzzer(request SOURCES ${PROJECT_SOURCE_DIR}/src/engine/pull_request.cpp
  LINK pulld_image pulld_proto_cri)

# pulld-watch's parsers, without the rest of its library, for the same reason.
set(watch_parsers document.cpp api/exec_credential.cpp api/http.cpp api/kubeconfig.cpp api/proxy.cpp
  api/url.cpp logins/docker_config.cpp logins/keyring.cpp logins/provider_answer.cpp
  logins/provider_config.cpp pods/digest.cpp pods/splitter.cpp)
list(TRANSFORM watch_parsers PREPEND ${PROJECT_SOURCE_DIR}/src/watch/)
add_library(watch_parsers STATIC EXCLUDE_FROM_ALL ${watch_parsers})
set_target_properties(watch_parsers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(watch_parsers PUBLIC pulld_config
  PRIVATE absl::strings absl::time Boost::headers nlohmann_json::nlohmann_json PkgConfig::RE2)
foreach(name http kubeconfig logins pods)
  pulld_fuzzer(${name} LINK watch_parsers)
endforeach()

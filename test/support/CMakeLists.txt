# Processes, files and sockets. It links no gRPC, so its users can run under TSan.
set(system_sources files.cpp locations.cpp needs.cpp net.cpp process.cpp wait.cpp)
add_library(pulld_support_system STATIC ${system_sources})
target_include_directories(pulld_support_system PUBLIC ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(pulld_support_system PUBLIC pulld_base Threads::Threads PRIVATE pulld_warnings)

# A CRI client, a fake runtime and a running pulld. Needs no privileges.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${system_sources})
add_library(pulld_support STATIC ${sources})
target_link_libraries(pulld_support
  PUBLIC pulld_support_system
  PRIVATE pulld_warnings PkgConfig::GRPC protobuf::libprotobuf)
set_source_files_properties(locations.cpp PROPERTIES COMPILE_DEFINITIONS
  "PULLD_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";PULLD_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")

add_subdirectory(driver)
add_subdirectory(node)
add_subdirectory(cluster)
add_subdirectory(machine)
add_subdirectory(preload)

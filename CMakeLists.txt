cmake_minimum_required(VERSION 3.25)
project(pulld VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Image pull scheduler for Kubernetes nodes")

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(PULLD_WERROR "Treat compiler warnings as errors" OFF)
set(PULLD_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions guard the scheduler's invariants, so they stay on in a release.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -D_GLIBCXX_ASSERTIONS")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

add_compile_options(-fstack-protector-strong)
add_link_options(-pie LINKER:-z,relro,-z,now,--as-needed)
if(PULLD_SANITIZE)
  add_compile_options(-fsanitize=${PULLD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PULLD_SANITIZE})
endif()

add_library(pulld_warnings INTERFACE)
# Designated initialisers are meant to leave fields at their defaults.
target_compile_options(pulld_warnings INTERFACE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
  -Wno-sign-conversion -Wnon-virtual-dtor -Wno-missing-field-initializers
  # GCC 12 reports both inside the standard library's own string and optional code.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
  $<$<BOOL:${PULLD_WERROR}>:-Werror>)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Protobuf REQUIRED)

# Every connection is a unix socket, so gRPC's build without TLS does, in less memory.
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++_unsecure)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(TOML REQUIRED IMPORTED_TARGET tomlplusplus)
# Its CMake package would demand an HTTP server and client that pulld does not use.
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)

# Makes the current folder the library pulld_<name>. The arguments go to target_link_libraries.
# A main.cpp is left out, so that tests can link everything else.
function(pulld_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(pulld_${name} STATIC ${sources})
  target_link_libraries(pulld_${name} PRIVATE pulld_warnings ${ARGN})
  target_include_directories(pulld_${name} PRIVATE .)
  # Each library gets an include path that leads to its own public headers and no others. So the
  # compiler refuses a dependency that is not declared.
  if(EXISTS ${PROJECT_SOURCE_DIR}/include/pulld/${name})
    set(root ${CMAKE_CURRENT_BINARY_DIR}/include)
    file(MAKE_DIRECTORY ${root}/pulld)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/pulld/${name} ${root}/pulld/${name} SYMBOLIC)
    target_include_directories(pulld_${name} PUBLIC ${root})
  endif()
endfunction()

foreach(folder proto src/base src/image src/scheduler src/config src/telemetry src/rpc
        src/privacy src/runtime_config src/runtime src/engine src/server src/daemon src/setup
        src/ctl src/watch)
  add_subdirectory(${folder})
endforeach()

include(deploy/packaging/packaging.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
endif()

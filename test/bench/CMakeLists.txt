file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(pulld_bench STATIC ${sources})
target_link_libraries(pulld_bench PUBLIC pulld_cluster PRIVATE pulld_warnings pulld_setup PkgConfig::GRPC)

add_executable(bench main.cpp)
target_link_libraries(bench PRIVATE pulld_bench pulld_warnings CLI11::CLI11)
# It only parses arguments, and CLI11 is slow to optimise.
target_compile_options(bench PRIVATE -O0)
add_dependencies(bench pulld pulld-watch simulate)

add_subdirectory(test)

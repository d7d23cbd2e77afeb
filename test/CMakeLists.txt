find_package(Catch2 REQUIRED)

# Tests may include any header, a private one as "FOLDER/NAME.hpp".
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

add_library(pulld_catch INTERFACE)
target_include_directories(pulld_catch INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pulld_catch INTERFACE Catch2::Catch2WithMain)

# Makes the Catch2 program <name>_test from the current folder. Its label is the test suite that
# scripts/test selects it by.
function(pulld_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMISED" "LABEL;TIMEOUT" "LINK;NEEDS")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE pulld_warnings pulld_catch ${arg_LINK})
  if(NOT arg_OPTIMISED)
    # Optimising assertions doubles their compile time and gains nothing.
    target_compile_options(${name}_test PRIVATE -O0)
  endif()
  if(arg_NEEDS)
    add_dependencies(${name}_test ${arg_NEEDS})
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 600)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test --warn NoAssertions)
  # A program that left a case out shows as skipped. ctest lets this expression overrule the exit
  # status, so it also demands that Catch2's report of success is the last output.
  set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL} TIMEOUT ${arg_TIMEOUT}
    SKIP_REGULAR_EXPRESSION "LEFT OUT:.*All tests passed [^\n]*\n*$")
endfunction()

file(GLOB unit_suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} unit/*)
foreach(folder support ${unit_suites} simulation integration e2e demo fuzz bench)
  add_subdirectory(${folder})
endforeach()

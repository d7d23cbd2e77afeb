# The runtime library with a test in the scheduler's place.
add_library(pulld_driver STATIC runtime_driver.cpp)
target_link_libraries(pulld_driver
  PUBLIC pulld_runtime pulld_support
  PRIVATE pulld_warnings pulld_telemetry Boost::headers)

file(GLOB sources CONFIGURE_DEPENDS cases/*.cpp checks/*.cpp model/*.cpp scenarios/*.cpp)
add_library(pulld_simulation STATIC ${sources})
target_include_directories(pulld_simulation PUBLIC ..)
target_link_libraries(pulld_simulation PUBLIC pulld_scheduler PRIVATE pulld_warnings Boost::headers)

if(PULLD_SANITIZE)
  # Unoptimised, the simulation takes a quarter of an hour.
  target_compile_options(pulld_scheduler PRIVATE -O1)
  target_compile_options(pulld_simulation PRIVATE -O1)
endif()

add_executable(simulate main.cpp)
target_link_libraries(simulate PRIVATE pulld_simulation pulld_warnings)

pulld_test(simulation LABEL simulation TIMEOUT 1800 LINK pulld_simulation)

add_subdirectory(privacy)

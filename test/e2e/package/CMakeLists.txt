# Packages are made of a release build only.
if(PULLD_SANITIZE)
  return()
endif()

pulld_test(package LABEL e2e TIMEOUT 1800 LINK pulld_isolated pulld_machine
           NEEDS pulld pulld-watch pullctl)
add_test(NAME package_preparation
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prepare.sh ${PROJECT_BINARY_DIR}
                 ${PROJECT_BINARY_DIR}/packages)
set_tests_properties(package_preparation PROPERTIES FIXTURES_SETUP packages LABELS e2e TIMEOUT 1800
                     SKIP_RETURN_CODE 77)
set_tests_properties(package PROPERTIES FIXTURES_REQUIRED packages)

# The image is made of a release build only.
if(PULLD_SANITIZE)
  return()
endif()

pulld_test(chart LABEL e2e TIMEOUT 1200
           LINK pulld_isolated pulld_cluster pulld_config pulld_machine NEEDS pulld pulld-watch pullctl)
add_test(NAME chart_preparation COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prepare.sh
                                        ${PROJECT_BINARY_DIR}/packages installer.oci.tar)
set_tests_properties(chart_preparation PROPERTIES FIXTURES_SETUP image LABELS e2e
                     FIXTURES_REQUIRED packages SKIP_RETURN_CODE 77)
set_tests_properties(chart PROPERTIES FIXTURES_REQUIRED "packages;image")

add_test(NAME chart_slow COMMAND chart_test --warn NoAssertions "[slow]")
add_test(NAME chart_slow_preparation COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prepare.sh
                                             ${PROJECT_BINARY_DIR}/packages installer-again.oci.tar)
set_tests_properties(chart_slow_preparation PROPERTIES FIXTURES_SETUP second_image LABELS slow
                     FIXTURES_REQUIRED packages SKIP_RETURN_CODE 77)
get_test_property(chart SKIP_REGULAR_EXPRESSION left_out)
set_tests_properties(chart_slow PROPERTIES LABELS slow TIMEOUT 2400
                     FIXTURES_REQUIRED "packages;image;second_image"
                     SKIP_REGULAR_EXPRESSION "${left_out}")

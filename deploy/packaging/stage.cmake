# CPack runs this between installing into its staging folder and packing that.
set(ENV{STAGE} "${CPACK_TEMPORARY_DIRECTORY}")
set(ENV{BUILD} "${CPACK_PULLD_BUILD}")
set(options WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} COMMAND_ERROR_IS_FATAL ANY)
if(CPACK_GENERATOR STREQUAL DEB)
  execute_process(COMMAND bash deb/stage "${CPACK_PACKAGE_CONTACT}" ${options})
  execute_process(COMMAND bash deb/depends ${options}
                  OUTPUT_VARIABLE CPACK_DEBIAN_PACKAGE_DEPENDS OUTPUT_STRIP_TRAILING_WHITESPACE)
else()
  execute_process(COMMAND bash tarball/stage ${options})
endif()

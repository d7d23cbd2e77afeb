# CPack runs this between installing into its staging folder and packing that.
if(CPACK_GENERATOR STREQUAL DEB)
  set(stage deb/stage "${CPACK_PACKAGE_VERSION}" "${CPACK_PACKAGE_CONTACT}")
else()
  set(stage tarball/stage)
endif()
set(ENV{STAGE} "${CPACK_TEMPORARY_DIRECTORY}")
execute_process(COMMAND bash ${stage} WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}
                COMMAND_ERROR_IS_FATAL ANY)

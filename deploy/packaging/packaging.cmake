# What is installed beside the programs, and how CPack makes the .deb and the tarball.

install(FILES systemd/pulld.socket DESTINATION lib/systemd/system)
# The prefix is only certain at install time.
install(CODE "set(units [[${PROJECT_SOURCE_DIR}/systemd]])
              set(bindir [[${CMAKE_INSTALL_BINDIR}]])")
install(CODE [[
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}")
  foreach(name pulld.service pulld-watch.service)
    file(READ "${units}/${name}" text)
    string(REPLACE /usr/bin/pulld "${bindir}/pulld" text "${text}")
    set(unit "${prefix}/lib/systemd/system/${name}")
    file(WRITE "$ENV{DESTDIR}${unit}" "${text}")
    file(CHMOD "$ENV{DESTDIR}${unit}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
  endforeach()
]])
# Only the packages put a file in /etc; an install under a prefix stays under it.
install(FILES deploy/config.yaml deploy/kubelet-drop-in.conf deploy/metrics-drop-in.yaml
        DESTINATION ${CMAKE_INSTALL_DATADIR}/pulld)
install(PROGRAMS deploy/packaging/before-removal DESTINATION libexec/pulld)
install(FILES deploy/packaging/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES docs/changelog.md RENAME NEWS.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Only the tarball has this program. Whoever builds pulld can pack that.
add_executable(exchange deploy/packaging/tarball/exchange.cpp)
target_link_libraries(exchange PRIVATE pulld_warnings)
install(TARGETS exchange DESTINATION libexec/pulld COMPONENT tarball EXCLUDE_FROM_ALL)
add_dependencies(pulld exchange)

configure_file(deploy/packaging/build.env.in build.env @ONLY)

execute_process(COMMAND git log -1 "--format=%an <%ae>" WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE last_author OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(PULLD_MAINTAINER "${last_author}" CACHE STRING "Name <address> of the packages' maintainer")

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "${PULLD_MAINTAINER}")
set(CPACK_PACKAGE_FILE_NAME pulld-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/deploy/packaging/prefix.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/deploy/packaging/stage.cmake)
set(CPACK_PULLD_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${PULLD_DEBIAN_ARCHITECTURE})
# containerd unpacks faster with them: with igzip from 2.0 on, and with unpigz before that.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "isal, pigz")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
pulld serves the kubelet's image calls and decides when each pull runs, so
that a stuck or large image does not hold up the others. containerd or CRI-O
still does the pulling. Run \"pullctl setup\" to hand a node's pulls to it.")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles preinst postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/packaging/deb/)
include(CPack)

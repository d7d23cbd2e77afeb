# CPack reads this once for each kind of package.
if(CPACK_GENERATOR STREQUAL TGZ)
  # Without DESTDIR the staging folder would be part of the prefix, and end up in the unit.
  set(CPACK_SET_DESTDIR ON)
  set(CPACK_INSTALL_PREFIX /opt/pulld)
endif()

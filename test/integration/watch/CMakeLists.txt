find_package(OpenSSL 3 REQUIRED)

pulld_test(watch_integration LABEL integration NEEDS pulld-watch
  LINK pulld_watch pulld_support_system absl::strings Boost::headers OpenSSL::SSL)

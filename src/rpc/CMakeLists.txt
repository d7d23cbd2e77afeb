pulld_library(rpc absl::strings absl::synchronization PkgConfig::GRPC Boost::headers
  Threads::Threads PUBLIC pulld_base)

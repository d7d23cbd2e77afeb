pulld_library(rpc PkgConfig::GRPC Boost::headers Threads::Threads PUBLIC pulld_base)

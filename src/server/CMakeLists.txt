pulld_library(server pulld_proto_admin pulld_proto_cri absl::strings Boost::headers
  PUBLIC pulld_engine pulld_telemetry)

pulld_library(runtime pulld_config pulld_image pulld_telemetry pulld_proto_containerd pulld_proto_cri
  Boost::headers PUBLIC pulld_base pulld_rpc pulld_scheduler)

pulld_library(runtime pulld_config pulld_runtime_config pulld_telemetry pulld_proto_containerd pulld_proto_cri
  Boost::headers absl::strings PUBLIC pulld_base pulld_image pulld_privacy pulld_rpc pulld_scheduler)

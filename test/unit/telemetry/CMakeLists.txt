pulld_test(telemetry LABEL unit
           LINK pulld_telemetry pulld_proto_history pulld_support_system absl::strings
                nlohmann_json::nlohmann_json)

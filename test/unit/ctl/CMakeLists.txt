pulld_test(ctl LABEL unit LINK pulld_ctl absl::time nlohmann_json::nlohmann_json)

pulld_test(setup_e2e LABEL e2e LINK pulld_isolated pulld_setup pulld_runtime pulld_runtime_config NEEDS pulld pullctl)

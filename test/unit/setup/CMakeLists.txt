pulld_test(setup LABEL unit LINK pulld_setup pulld_runtime_config pulld_support NEEDS pullctl)

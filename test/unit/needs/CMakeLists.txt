pulld_test(needs LABEL unit LINK pulld_support_system)

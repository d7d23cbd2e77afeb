pulld_test(systemd LABEL e2e LINK pulld_machine pulld_node NEEDS pulld pulld-watch pullctl)

pulld_test(e2e_containerd LABEL e2e TIMEOUT 1200 LINK pulld_isolated pulld_driver pulld_runtime_config
  NEEDS pulld pullctl)

pulld_test(e2e_pods LABEL e2e TIMEOUT 1200 LINK pulld_isolated pulld_cluster
  NEEDS pulld pulld-watch pullctl)

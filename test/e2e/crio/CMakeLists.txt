pulld_test(e2e_crio LABEL e2e LINK pulld_isolated NEEDS pulld pullctl)

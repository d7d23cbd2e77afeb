pulld_test(privacy_simulation LABEL simulation OPTIMISED LINK pulld_privacy)

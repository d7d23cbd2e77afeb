pulld_test(runtime LABEL unit LINK pulld_driver Boost::headers)

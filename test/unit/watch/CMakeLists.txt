pulld_test(watch LABEL unit LINK pulld_watch pulld_support_system Boost::headers)

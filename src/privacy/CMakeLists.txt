pulld_library(privacy PUBLIC pulld_base)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)

# A misbehaving registry, and a real containerd and kubelet in private namespaces, and CRI-O.
add_library(pulld_node STATIC
  catalogue.cpp crio.cpp fake_crio.cpp http_server.cpp isolate.cpp layers.cpp node.cpp registry.cpp)
target_link_libraries(pulld_node
  PUBLIC pulld_support
  PRIVATE pulld_warnings pulld_image Boost::headers OpenSSL::Crypto ZLIB::ZLIB)

# A Catch2 program that links this runs wholly in those namespaces.
add_library(pulld_isolated OBJECT isolate_at_start.cpp)
target_link_libraries(pulld_isolated PUBLIC pulld_node PRIVATE pulld_warnings)

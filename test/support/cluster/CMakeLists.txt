find_package(OpenSSL REQUIRED COMPONENTS SSL)

# A real etcd and API server, and a node that joins them, in private namespaces.
add_library(pulld_cluster STATIC cluster.cpp control_plane.cpp https.cpp worker.cpp)
target_link_libraries(pulld_cluster
  PUBLIC pulld_node
  PRIVATE pulld_warnings nlohmann_json::nlohmann_json OpenSSL::SSL)
# It only builds small requests, and nlohmann-json is slow to optimise.
target_compile_options(pulld_cluster PRIVATE -O0)

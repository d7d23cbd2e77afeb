# A real systemd in private namespaces.
add_library(pulld_machine STATIC machine.cpp)
target_link_libraries(pulld_machine PUBLIC pulld_support PRIVATE pulld_warnings)

add_executable(stand_in_kubelet stand_in_kubelet.cpp)
target_link_libraries(stand_in_kubelet PRIVATE pulld_warnings)
add_dependencies(pulld_machine stand_in_kubelet)

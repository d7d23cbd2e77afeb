# Makes the library pulld_proto_<name> from <name>.proto. Include it as "proto/<name>.pb.h".
# Only messages are generated: every call goes through gRPC's generic interface.
function(pulld_proto name runtime)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb)
  add_custom_command(OUTPUT ${generated}.cc ${generated}.h
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            -I${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  add_library(pulld_proto_${name} STATIC ${generated}.cc)
  target_include_directories(pulld_proto_${name} SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
  target_link_libraries(pulld_proto_${name} PUBLIC ${runtime})
endfunction()

pulld_proto(containerd protobuf::libprotobuf-lite)
pulld_proto(cri protobuf::libprotobuf-lite)
pulld_proto(admin protobuf::libprotobuf-lite)
pulld_proto(watch protobuf::libprotobuf-lite)
pulld_proto(hand_over protobuf::libprotobuf-lite)
pulld_proto(history pulld_proto_admin)

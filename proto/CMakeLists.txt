# neutrond_proto holds the messages and needs no gRPC. neutrond_grpc adds the service's stubs.
# Both are included as "neutrond/v1/NAME.pb.h".

find_package(Protobuf MODULE REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/neutrond/v1/*.proto)
set(generated ${NEUTROND_GENERATED_DIR}/neutrond/v1)
file(MAKE_DIRECTORY ${generated})

foreach(schema ${schemas})
  get_filename_component(stem ${schema} NAME_WE)
  add_custom_command(
    OUTPUT ${generated}/${stem}.pb.cc ${generated}/${stem}.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${NEUTROND_GENERATED_DIR} ${schema}
    DEPENDS ${schema})
  list(APPEND messages ${generated}/${stem}.pb.cc)
endforeach()
neutrond_library(neutrond_proto SOURCES ${messages} PUBLIC protobuf::libprotobuf)

if(NEUTROND_SERVICE)
  find_package(gRPC CONFIG REQUIRED)
  add_custom_command(
    OUTPUT ${generated}/service.grpc.pb.cc ${generated}/service.grpc.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out ${NEUTROND_GENERATED_DIR}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${CMAKE_CURRENT_SOURCE_DIR}/neutrond/v1/service.proto
    DEPENDS neutrond/v1/service.proto)
  neutrond_library(neutrond_grpc SOURCES ${generated}/service.grpc.pb.cc PUBLIC neutrond_proto gRPC::grpc++)
endif()

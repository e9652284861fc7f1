# neutrond_proto holds the messages and needs no gRPC. neutrond_grpc adds the service's stubs.
# Both are included as "neutrond/v1/NAME.pb.h".

# Loading gRPC, protobuf and Abseil as shared libraries takes longer than a cache hit does.
option(NEUTROND_STATIC_GRPC "Link gRPC and protobuf statically" ON)

set(Protobuf_USE_STATIC_LIBS ${NEUTROND_STATIC_GRPC})
find_package(Protobuf MODULE REQUIRED)
find_package(ZLIB REQUIRED)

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
neutrond_library(neutrond_proto SOURCES ${messages} PUBLIC protobuf::libprotobuf ZLIB::ZLIB)
# Each generated file has statics of the same names.
set_target_properties(neutrond_proto PROPERTIES UNITY_BUILD OFF)

if(NEUTROND_SERVICE)
  find_package(gRPC CONFIG REQUIRED)
  add_custom_command(
    OUTPUT ${generated}/service.grpc.pb.cc ${generated}/service.grpc.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out ${NEUTROND_GENERATED_DIR}
            --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${CMAKE_CURRENT_SOURCE_DIR}/neutrond/v1/service.proto
    DEPENDS neutrond/v1/service.proto)

  add_library(neutrond_grpc_runtime INTERFACE)
  if(NEUTROND_STATIC_GRPC)
    # Debian's CMake files describe only the shared libraries. OpenSSL stays shared, to get its updates.
    find_library(GRPC_ARCHIVE libgrpc.a REQUIRED)
    get_filename_component(folder ${GRPC_ARCHIVE} DIRECTORY)
    set(archives grpc++_reflection grpc++ grpc gpr upb address_sorting re2 cares protobuf)
    list(TRANSFORM archives REPLACE ".+" "${folder}/lib\\0.a")
    file(GLOB abseil ${folder}/libabsl_*.a)
    # CMake names a shared library once, and GNU ld forgets one that comes before its users.
    list(APPEND archives ${OPENSSL_SSL_LIBRARY} ${OPENSSL_CRYPTO_LIBRARY} ${ZLIB_LIBRARIES})
    list(JOIN archives "," archives)
    list(JOIN abseil "," abseil)
    target_link_libraries(neutrond_grpc_runtime INTERFACE "-Wl,--start-group,${archives},${abseil},--end-group"
                                                          OpenSSL::SSL ZLIB::ZLIB Threads::Threads)
  else()
    target_link_libraries(neutrond_grpc_runtime INTERFACE gRPC::grpc++ gRPC::grpc++_reflection)
  endif()
  neutrond_library(neutrond_grpc SOURCES ${generated}/service.grpc.pb.cc
                   PUBLIC neutrond_proto neutrond_grpc_runtime)
endif()

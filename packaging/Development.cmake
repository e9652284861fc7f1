set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)

find_package(gRPC CONFIG REQUIRED)
find_package(Protobuf MODULE REQUIRED)

# One archive, so that our inner targets stay out of the interface. It uses the shared gRPC, as the
# program around it most likely does.
set(parts neutrond_client neutrond_host neutrond_base neutrond_grpc neutrond_proto)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_library(neutrond_installed_client STATIC ${parts})
set_target_properties(neutrond_installed_client PROPERTIES EXPORT_NAME client OUTPUT_NAME neutrond_client
                                                           LINKER_LANGUAGE CXX)
target_compile_features(neutrond_installed_client PUBLIC cxx_std_23)
target_link_libraries(neutrond_installed_client PUBLIC protobuf::libprotobuf
                      PRIVATE gRPC::grpc++ fmt::fmt OpenSSL::Crypto OpenSSL::SSL)
install(TARGETS neutrond_installed_client EXPORT client INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT client NAMESPACE neutrond:: FILE neutrondClient.cmake DESTINATION ${package_folder})

# client.h finds "common/base/bytes.h" beside itself, so users get only <neutrond/...> on their path.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/neutrond)
install(FILES ${PROJECT_SOURCE_DIR}/client/cpp/client.h DESTINATION ${headers})
install(FILES ${PROJECT_SOURCE_DIR}/common/base/bytes.h DESTINATION ${headers}/common/base)
install(DIRECTORY ${NEUTROND_GENERATED_DIR}/neutrond/v1 DESTINATION ${headers} FILES_MATCHING PATTERN *.h)

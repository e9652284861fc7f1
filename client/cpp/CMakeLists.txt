find_package(OpenSSL REQUIRED)

neutrond_library(
  neutrond_client
  SOURCES client.cpp
          connection.cpp
          direct_channel.cpp
          user_daemon.cpp
  PUBLIC neutrond_host neutrond_proto
  PRIVATE neutrond_grpc OpenSSL::Crypto)
target_compile_definitions(neutrond_client PRIVATE OPENSSL_SUPPRESS_DEPRECATED)
# Reading gRPC's headers is nearly all of the build time.
set_target_properties(neutrond_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

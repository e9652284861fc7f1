neutrond_library(
  neutrond_client
  SOURCES advice.cpp
          client.cpp
          connection.cpp
          user_daemon.cpp
  PUBLIC neutrond_host neutrond_proto
  PRIVATE neutrond_grpc)
# Reading gRPC's headers is nearly all of the build time.
set_target_properties(neutrond_client PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

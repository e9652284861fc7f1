neutrond_library(
  neutrond_rpc
  SOURCES call_context.cpp
          inline_call.cpp
          listener.cpp
          peers.cpp
          server.cpp
          service.cpp
          stream_call.cpp
          tls.cpp
  PUBLIC neutrond_jobs neutrond_telemetry
  PRIVATE neutrond_grpc)
# These files are small, and reading gRPC's headers is nearly all of their build time.
set_target_properties(neutrond_rpc PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

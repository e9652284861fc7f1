add_subdirectory(compile)

neutrond_library(
  neutrond_jobs
  SOURCES accuracy.cpp
          bulletin.cpp
          insight.cpp
          lane.cpp
          messages.cpp
          order.cpp
          product.cpp
          request.cpp
          upload.cpp
          work.cpp
  PUBLIC neutrond_host neutrond_compile_job neutrond_proto
  PRIVATE neutrond_executorch neutrond_import)

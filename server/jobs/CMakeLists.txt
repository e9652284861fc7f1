add_subdirectory(compile)

neutrond_library(
  neutrond_jobs
  SOURCES dispatcher.cpp
          job.cpp
          messages.cpp
          output.cpp
          request.cpp
          run.cpp
  PUBLIC neutrond_admission neutrond_compile_job neutrond_proto
  PRIVATE neutrond_executorch neutrond_server_report)

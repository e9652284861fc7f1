neutrond_library(
  neutrond_compile_job
  SOURCES bundle.cpp
          compile.cpp
          converter.cpp
          diagnosis.cpp
  PUBLIC neutrond_cache neutrond_compiler neutrond_toolchain
  PRIVATE neutrond_common neutrond_payload)

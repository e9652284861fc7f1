neutrond_library(
  neutrond_compile_job
  SOURCES bundle.cpp
          compile.cpp
          converter.cpp
          diagnosis.cpp
          refit.cpp
  PUBLIC neutrond_cache neutrond_compiler neutrond_toolchain
  PRIVATE neutrond_host neutrond_payload)

neutrond_library(
  neutrond_sdk_check
  SOURCES sdk_check.cpp
  PUBLIC neutrond_toolchain
  PRIVATE neutrond_host neutrond_compiler neutrond_payload neutrond_samples)

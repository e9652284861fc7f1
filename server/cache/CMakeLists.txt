find_package(OpenSSL REQUIRED)

neutrond_library(
  neutrond_cache
  SOURCES key.cpp
          sha256.cpp
  PUBLIC neutrond_support Threads::Threads
  PRIVATE neutrond_graph OpenSSL::Crypto)

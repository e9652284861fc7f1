# What the daemon and its clients both need of the host, and the compiler does not.
neutrond_library(
  neutrond_host
  SOURCES address.cpp
          build_id.cpp
          certificates.cpp
          files.cpp
          process.cpp
          sha256.cpp
  PUBLIC neutrond_base
  PRIVATE Boost::headers OpenSSL::Crypto OpenSSL::SSL)
set_source_files_properties(build_id.cpp PROPERTIES COMPILE_DEFINITIONS NEUTROND_VERSION="${PROJECT_VERSION}")

find_package(toml11 3.7 CONFIG REQUIRED)
neutrond_library(neutrond_toml SOURCES toml.cpp PUBLIC neutrond_base toml11::toml11 PRIVATE Boost::headers utf8cpp)

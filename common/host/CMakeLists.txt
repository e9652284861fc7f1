# What the daemon and its clients both need of the host, and the compiler does not.
neutrond_library(
  neutrond_host
  SOURCES address.cpp
          build_id.cpp
          files.cpp
          heap.cpp
  PUBLIC neutrond_base)
set_source_files_properties(build_id.cpp PROPERTIES COMPILE_DEFINITIONS NEUTROND_VERSION="${PROJECT_VERSION}")

# toml++ is compiled here from its headers, because its shared library lacks our settings.
neutrond_library(neutrond_toml SOURCES toml.cpp PRIVATE neutrond_host)

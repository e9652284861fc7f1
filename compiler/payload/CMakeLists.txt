neutrond_library(
  neutrond_payload
  SOURCES conversion.cpp
          litert_file.cpp
          microcode.cpp
          neutron_graph.cpp
          payload.cpp
  PUBLIC neutrond_graph neutrond_litert_schema)

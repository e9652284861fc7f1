neutrond_library(
  neutrond_import
  SOURCES accuracy.cpp
          edge_graph.cpp
          interface.cpp
          wire.cpp
  PUBLIC neutrond_graph neutrond_proto
  PRIVATE neutrond_aten neutrond_graph_analysis neutrond_graph_verifier)

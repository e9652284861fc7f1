neutrond_library(
  neutrond_import
  SOURCES edge_graph.cpp
          wire.cpp
  PUBLIC neutrond_graph
  PRIVATE neutrond_aten neutrond_graph_verifier neutrond_proto)

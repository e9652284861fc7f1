neutrond_library(
  neutrond_passes
  SOURCES boundary.cpp
          constants.cpp
          duplicates.cpp
          evaluate.cpp
          identities.cpp
          quantization.cpp
          rewriter.cpp
          simplify.cpp
          tables.cpp
  PUBLIC neutrond_graph_analysis)

neutrond_library(
  neutrond_passes
  SOURCES boundary.cpp
          constants.cpp
          duplicates.cpp
          evaluate.cpp
          feedback.cpp
          identities.cpp
          layout_copies.cpp
          quantization.cpp
          rewriter.cpp
          simplify.cpp
          tables.cpp
  PUBLIC neutrond_graph_analysis)

neutrond_library(
  neutrond_aten
  SOURCES decompose.cpp
          elementwise.cpp
          expansion.cpp
          layers.cpp
          views.cpp
  PUBLIC neutrond_graph_analysis)

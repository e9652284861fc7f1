neutrond_library(
  neutrond_graph
  SOURCES array.cpp
          graph.cpp
          types.cpp
  PUBLIC neutrond_support)
neutrond_add_present_subdirectories(text)

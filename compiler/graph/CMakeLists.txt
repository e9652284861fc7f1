neutrond_library(neutrond_graph SOURCES array.cpp graph.cpp PUBLIC neutrond_formats)
neutrond_library(
  neutrond_graph_analysis
  SOURCES arguments.cpp
          integer_steps.cpp
          movement.cpp
          parameters.cpp
          quantizers.cpp
          sampling.cpp
          uses.cpp
  PUBLIC neutrond_graph)
add_subdirectory(text)

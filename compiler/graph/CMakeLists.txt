# Linking only its headers keeps Abseil's shared libraries out of the programs.
find_path(ABSEIL_INCLUDE_DIR absl/container/inlined_vector.h REQUIRED)

neutrond_library(
  neutrond_graph
  SOURCES array.cpp
          graph.cpp
          types.cpp
  PUBLIC neutrond_support)
target_include_directories(neutrond_graph SYSTEM PUBLIC ${ABSEIL_INCLUDE_DIR})
neutrond_library(
  neutrond_graph_analysis
  SOURCES arguments.cpp
          movement.cpp
          parameters.cpp
          quantizers.cpp
          uses.cpp
  PUBLIC neutrond_graph)
add_subdirectory(text)

neutrond_library(
  neutrond_executorch
  SOURCES arena.cpp
          delegate_ports.cpp
          file_builder.cpp
          memory_plan.cpp
          method_reader.cpp
          method_writer.cpp
          reader.cpp
          tensor_tracker.cpp
          writer.cpp
  PUBLIC neutrond_graph_analysis
  PRIVATE neutrond_graph_verifier)

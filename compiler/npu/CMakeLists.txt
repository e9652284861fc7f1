neutrond_library(
  neutrond_npu
  SOURCES builder.cpp
          duplicates.cpp
          layout.cpp
          limits.cpp
          litert/emit.cpp
          litert/in_place.cpp
          litert/model.cpp
          litert/storage.cpp
          litert/writer.cpp
          min_cut.cpp
          network.cpp
          passes.cpp
          text.cpp
          verifier.cpp
  PUBLIC neutrond_graph_analysis neutrond_target
  PRIVATE neutrond_graph_text)

neutrond_library(
  neutrond_litert
  SOURCES emit.cpp
          flatten.cpp
          in_place.cpp
          layout.cpp
          min_cut.cpp
          model.cpp
          step_layout.cpp
          storage.cpp
          writer.cpp
  PUBLIC neutrond_graph)

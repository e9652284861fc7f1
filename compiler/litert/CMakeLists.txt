neutrond_library(neutrond_litert_schema SOURCES operator_codes.cpp PUBLIC neutrond_support)
neutrond_flatbuffer(neutrond_litert_schema tflite.fbs)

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
  PUBLIC neutrond_graph neutrond_litert_schema)

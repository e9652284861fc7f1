neutrond_library(
  neutrond_formats
  SOURCES payload/microcode.cpp
          payload/neutron_graph.cpp
          payload/payload.cpp
          payload/temp_pool.cpp
          pte/cpu_kernels.cpp
          pte/foreign_files.cpp
          pte/pte_file.cpp
          tflite/litert_file.cpp
          tflite/operators.cpp
  PUBLIC neutrond_base)
neutrond_flatbuffer(neutrond_formats pte/pte.fbs)
neutrond_flatbuffer(neutrond_formats tflite/tflite.fbs)

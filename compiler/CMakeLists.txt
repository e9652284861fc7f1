foreach(folder graph aten executorch target passes npu ops partition cpu payload cost fit samples)
  add_subdirectory(${folder})
endforeach()

neutrond_library(
  neutrond_compiler
  SOURCES compiler.cpp
          describe.cpp
          exclusions.cpp
          timing.cpp
  PUBLIC neutrond_executorch neutrond_graph neutrond_target
  PRIVATE neutrond_cost neutrond_cpu neutrond_fit neutrond_graph_verifier neutrond_partition neutrond_passes neutrond_payload)

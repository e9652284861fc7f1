neutrond_library(
  neutrond_cpu
  SOURCES dim_orders.cpp
          kernel_bugs.cpp
          legalize.cpp
          pooling.cpp
          sorting.cpp
          substitution.cpp
          tolerance.cpp
  PUBLIC neutrond_graph neutrond_target
  PRIVATE neutrond_aten neutrond_executorch neutrond_graph_verifier neutrond_passes)

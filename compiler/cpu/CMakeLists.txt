neutrond_library(
  neutrond_cpu
  SOURCES dim_orders.cpp
          faults.cpp
          legalize.cpp
          ordering.cpp
          pooling.cpp
          substitution.cpp
          tolerance.cpp
  PUBLIC neutrond_graph neutrond_target
  PRIVATE neutrond_aten neutrond_executorch neutrond_graph_verifier neutrond_passes)

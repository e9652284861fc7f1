neutrond_library(
  neutrond_inspect
  SOURCES inspect.cpp
          json.cpp
          program.cpp
          text.cpp
  PUBLIC neutrond_graph
  PRIVATE neutrond_common neutrond_cost neutrond_executorch neutrond_payload)

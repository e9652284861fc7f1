neutrond_library(
  neutrond_fit
  SOURCES bands.cpp
          calls.cpp
          order.cpp
          program.cpp
          reach.cpp
          repeats.cpp
          search.cpp
          sweep.cpp
          timeline.cpp
  PUBLIC neutrond_cost neutrond_partition
  PRIVATE neutrond_executorch)

neutrond_library(
  neutrond_inspect
  SOURCES inspect.cpp
          json.cpp
          program.cpp
          text.cpp
  PUBLIC neutrond_formats
  PRIVATE neutrond_host)

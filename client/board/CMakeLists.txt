neutrond_library(
  neutrond_board
  SOURCES check.cpp profile.cpp
  PUBLIC neutrond_inspect
  PRIVATE neutrond_toml utf8cpp)

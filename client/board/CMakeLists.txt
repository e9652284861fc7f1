neutrond_library(
  neutrond_board
  SOURCES check.cpp profile.cpp
  PUBLIC neutrond_inspect
  PRIVATE neutrond_host neutrond_toml)

neutrond_library(
  neutrond_header
  SOURCES header.cpp
  PUBLIC neutrond_proto neutrond_base
  PRIVATE neutrond_inspect)

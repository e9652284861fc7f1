neutrond_library(
  neutrond_header
  SOURCES header.cpp
  PUBLIC neutrond_proto neutrond_support
  PRIVATE neutrond_inspect)

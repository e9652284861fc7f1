neutrond_library(neutrond_support SOURCES bytes.cpp memory.cpp PUBLIC fmt::fmt)

neutrond_library(neutrond_support SOURCES bytes.cpp PUBLIC fmt::fmt)

neutrond_library(neutrond_support SOURCES bytes.cpp printable.cpp PUBLIC fmt::fmt)

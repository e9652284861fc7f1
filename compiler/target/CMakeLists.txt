neutrond_library(neutrond_target SOURCES target.cpp PUBLIC neutrond_formats)

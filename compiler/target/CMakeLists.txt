neutrond_library(neutrond_target SOURCES cpu_kernels.cpp target.cpp PUBLIC neutrond_support)

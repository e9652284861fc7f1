neutrond_library(neutrond_cost SOURCES temp_pool.cpp PUBLIC neutrond_graph)

neutrond_library(neutrond_payload SOURCES compose.cpp conversion.cpp PUBLIC neutrond_graph)

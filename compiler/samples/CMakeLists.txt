neutrond_library(neutrond_samples SOURCES samples.cpp sketch.cpp PUBLIC neutrond_graph_text)

neutrond_library(neutrond_cost SOURCES cost.cpp npu.cpp order.cpp PUBLIC neutrond_graph_analysis neutrond_npu)

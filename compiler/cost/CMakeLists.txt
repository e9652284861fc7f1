neutrond_library(neutrond_cost SOURCES cost.cpp cpu_time.cpp npu.cpp npu_time.cpp order.cpp
                 PUBLIC neutrond_graph_analysis neutrond_npu)

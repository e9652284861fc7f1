neutrond_library(neutrond_server_report SOURCES accuracy.cpp causes.cpp gates.cpp memory.cpp ranking.cpp shortfall.cpp
                 PUBLIC neutrond_wording neutrond_import PRIVATE neutrond_cost)
set_target_properties(neutrond_server_report PROPERTIES UNITY_BUILD ON)

neutrond_library(neutrond_wording SOURCES figures.cpp headline.cpp wording.cpp PUBLIC neutrond_base neutrond_proto)
set_target_properties(neutrond_wording PROPERTIES UNITY_BUILD ON)

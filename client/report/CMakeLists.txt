find_package(nlohmann_json CONFIG REQUIRED)

neutrond_library(
  neutrond_report
  SOURCES diff.cpp findings.cpp json.cpp page.cpp text.cpp
  PUBLIC neutrond_host neutrond_wording
  PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(neutrond_report PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

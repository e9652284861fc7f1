find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
# The HTTP server that prometheus-cpp itself uses, whose Exposer cannot add /healthz and /readyz.
find_library(CIVETWEB civetweb REQUIRED)

neutrond_library(
  neutrond_telemetry
  SOURCES http.cpp
          log.cpp
          metrics.cpp
  PUBLIC neutrond_admission neutrond_cache
  PRIVATE prometheus-cpp::core spdlog::spdlog nlohmann_json::nlohmann_json ${CIVETWEB})

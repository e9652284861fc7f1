file(READ profiles/model-runner.toml MODEL_RUNNER)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles/model-runner.toml)
configure_file(shipped_profiles.h.in ${NEUTROND_GENERATED_DIR}/shipped_profiles.h @ONLY)

neutrond_library(
  neutrond_board
  SOURCES check.cpp profile.cpp
  PUBLIC neutrond_inspect
  PRIVATE neutrond_toml utf8cpp)

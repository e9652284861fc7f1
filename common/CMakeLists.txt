# Linking only its headers keeps Abseil's shared libraries out of the programs.
find_path(ABSEIL_INCLUDE_DIR absl/container/inlined_vector.h REQUIRED)

neutrond_library(
  neutrond_base
  SOURCES base/bytes.cpp
          base/quantities.cpp
          base/tensor_type.cpp
          base/text.cpp
          base/version.cpp
  PUBLIC fmt::fmt
  PRIVATE Boost::headers utf8cpp)
target_include_directories(neutrond_base SYSTEM PUBLIC $<BUILD_INTERFACE:${ABSEIL_INCLUDE_DIR}>)

add_subdirectory(formats)
add_subdirectory(host)
add_subdirectory(report)

# Embeds a model in a program. With a cross toolchain this is all that a firmware adds; docs/firmware.md.
cmake_minimum_required(VERSION 3.20)
project(firmware C)

find_package(neutrond 0.1 REQUIRED NO_CMAKE_FIND_ROOT_PATH)

neutrond_add_model(
  shapes
  MODEL ../shapes.pte
  BOARD evk.toml
  REQUIRE_FULL_NPU
  MAX_PARTITIONS 1
  OPTIONS --int8-inputs --channels-last-inputs)

add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE shapes)

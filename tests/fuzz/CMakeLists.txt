neutrond_library(
  neutrond_fuzzing
  SOURCES edge_graph_writer.cpp
          file_targets.cpp
          mutator.cpp
          program_targets.cpp
  PUBLIC neutrond_compiler neutrond_executorch neutrond_graph_text neutrond_payload
  PRIVATE neutrond_board neutrond_cache neutrond_import neutrond_proto)

# As a test, it runs every target on the seeds, among which are the inputs that once failed.
add_executable(fuzz_seeds make_seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE neutrond_fuzzing)
set_target_properties(fuzz_seeds PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_test(
  NAME fuzz_seeds
  COMMAND fuzz_seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds tests/fuzz/seeds examples tests/server/cache/golden
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(NEUTROND_FUZZ)
  add_executable(fuzzer fuzzer.cpp)
  target_link_libraries(fuzzer PRIVATE neutrond_fuzzing)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
endif()

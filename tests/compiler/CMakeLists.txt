add_subdirectory(graph/text)
add_subdirectory(executorch)
add_subdirectory(payload)

neutrond_test(
  compiler_test
  SOURCES aten/decompose_test.cpp
          fit/fit_test.cpp
          npu/layout_test.cpp
          npu/network_test.cpp
          ops/convolution_test.cpp
          ops/rules_test.cpp
          ops/samples_test.cpp
          partition/partition_test.cpp
          passes/passes_test.cpp
  LIBRARIES neutrond_aten neutrond_compiler neutrond_fit neutrond_ops neutrond_passes neutrond_samples)
# GoogleTest's headers cost more than the tests, so read them once.
set_target_properties(compiler_test PROPERTIES UNITY_BUILD ON)

add_executable(operator_tables ops/operator_tables.cpp)
target_link_libraries(operator_tables PRIVATE neutrond_ops)
set_target_properties(operator_tables PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_test(NAME operator_tables COMMAND operator_tables --check WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

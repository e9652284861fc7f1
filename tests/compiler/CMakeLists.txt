add_subdirectory(graph/text)
add_subdirectory(executorch)
add_subdirectory(payload)

neutrond_test(
  compiler_test
  SOURCES aten/decompose_test.cpp
          litert/layout_test.cpp
          ops/convolution_test.cpp
          ops/rules_test.cpp
          ops/samples_test.cpp
          partition/partition_test.cpp
          passes/passes_test.cpp
  LIBRARIES neutrond_aten neutrond_compiler neutrond_ops neutrond_passes neutrond_samples)
# GoogleTest's headers cost more than the tests, so read them once.
set_target_properties(compiler_test PROPERTIES UNITY_BUILD ON)

add_executable(operator_page ops/operator_page.cpp)
target_link_libraries(operator_page PRIVATE neutrond_ops)
set_target_properties(operator_page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
add_test(NAME operator_page COMMAND operator_page docs/operators.md WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# The programs behind `python -m tests.bench`.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

add_executable(time_plan time_plan.cpp)
target_link_libraries(time_plan PRIVATE neutrond_compiler neutrond_executorch neutrond_host)

if(NEUTROND_SERVICE)
  add_executable(bare_grpc bare_grpc.cpp)
  target_link_libraries(bare_grpc PRIVATE neutrond_host neutrond_grpc)
endif()

cmake_minimum_required(VERSION 3.25)
file(STRINGS VERSION NEUTROND_VERSION LIMIT_COUNT 1)
project(neutrond VERSION ${NEUTROND_VERSION} LANGUAGES C CXX)

option(NEUTROND_TESTS "Build the tests" ON)
option(NEUTROND_SERVICE "Build the parts that need gRPC" ON)

include(cmake/Targets.cmake)

find_package(fmt CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(common)
add_subdirectory(compiler)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
if(NEUTROND_SERVICE)
  add_subdirectory(packaging)
endif()

if(NEUTROND_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

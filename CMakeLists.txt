cmake_minimum_required(VERSION 3.25)
file(STRINGS VERSION NEUTROND_VERSION LIMIT_COUNT 1)
project(neutrond VERSION ${NEUTROND_VERSION} LANGUAGES C CXX)

option(NEUTROND_TESTS "Build the tests" ON)
option(NEUTROND_SERVICE "Build the parts that need gRPC" ON)

include(cmake/Targets.cmake)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
find_package(fmt CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_package(utf8cpp CONFIG REQUIRED)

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

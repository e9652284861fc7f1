cmake_minimum_required(VERSION 3.20)
project(compile_model C CXX)

find_package(neutrond 0.1 REQUIRED COMPONENTS client)

add_executable(compile_model compile_model.cpp)
target_link_libraries(compile_model PRIVATE neutrond::client)

find_package(GTest CONFIG REQUIRED)

add_subdirectory(compiler)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(tools)
add_subdirectory(bench)
add_subdirectory(fuzz)

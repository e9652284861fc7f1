find_package(GTest CONFIG REQUIRED)

neutrond_add_present_subdirectories(compiler server client tools bench fuzz)

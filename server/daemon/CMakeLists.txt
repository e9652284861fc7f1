find_package(CLI11 CONFIG REQUIRED)

add_executable(
  neutrond
  command_line.cpp
  handover.cpp
  lifetime.cpp
  main.cpp
  reloader.cpp
  secrets.cpp
  serve.cpp
  settings.cpp
  toml_files.cpp)
target_link_libraries(neutrond PRIVATE neutrond_rpc neutrond_sdk_check neutrond_toml CLI11::CLI11)
# Request keys hold the build id, so that no other build's results are served.
target_link_options(neutrond PRIVATE -Wl,--build-id=sha1)
# They run once, and optimising their libraries' headers is slow.
set_source_files_properties(command_line.cpp toml_files.cpp PROPERTIES COMPILE_OPTIONS -O0)

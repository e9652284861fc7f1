find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(
  neutronc
  board_command.cpp
  completion.cpp
  daemon_commands.cpp
  inputs.cpp
  main.cpp
  model_commands.cpp
  outputs.cpp
  parser.cpp
  syntax.cpp
  terminal.cpp)
target_link_libraries(neutronc PRIVATE neutrond_client neutrond_html neutrond_inspect neutrond_board neutrond_header
                                       CLI11::CLI11 nlohmann_json::nlohmann_json)

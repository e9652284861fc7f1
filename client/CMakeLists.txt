neutrond_add_present_subdirectories(inspect board)
add_subdirectory(header)
add_subdirectory(report)
add_subdirectory(html)

if(NEUTROND_SERVICE)
  add_subdirectory(cpp)
  add_subdirectory(cli)
endif()

neutrond_add_present_subdirectories(inspect board)

if(NEUTROND_SERVICE)
  add_subdirectory(cpp)
endif()

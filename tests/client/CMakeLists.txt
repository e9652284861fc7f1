if(NEUTROND_SERVICE)
  add_subdirectory(cpp)
endif()

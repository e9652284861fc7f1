foreach(folder admission cache toolchain import report jobs)
  add_subdirectory(${folder})
endforeach()

if(NEUTROND_SERVICE)
  foreach(folder telemetry rpc daemon)
    add_subdirectory(${folder})
  endforeach()
endif()

# The wheel's files land in the Python environment's own bin, lib and share, so neutronc starts without Python.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME wheel)

# Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
foreach(program neutrond neutronc)
  set_target_properties(${program} PROPERTIES INSTALL_RPATH $ORIGIN/../lib/neutrond)
  set_property(TARGET ${program} APPEND PROPERTY LINK_OPTIONS -Wl,--disable-new-dtags)
endforeach()

# Any host with Python has the excluded ones, and OpenSSL should get the host's updates.
install(TARGETS neutrond neutronc RUNTIME_DEPENDENCY_SET libraries)
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION lib/neutrond
        PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|gcc_s|stdc\\+\\+|ssl|crypto|z)\\.so")
# A wheel stores a link as a copy. The loader asks only for the link's name.
install(CODE [[
  file(GLOB libraries $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/neutrond/*)
  foreach(library ${libraries})
    if(IS_SYMLINK ${library})
      file(REAL_PATH ${library} file)
      file(RENAME ${file} ${library})
    endif()
  endforeach()
]])
install_notices(libcivetweb1 libhiredis-dev libspdlog-dev prometheus-cpp-dev)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)

install(TARGETS neutrond neutronc)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/neutrond DESTINATION ${CMAKE_INSTALL_DATADIR}/neutrond/proto)
install(FILES ${PROJECT_SOURCE_DIR}/examples/shapes.pte DESTINATION ${CMAKE_INSTALL_DATADIR}/neutrond/examples)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/board/profiles/ DESTINATION ${CMAKE_INSTALL_DATADIR}/neutrond/boards)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${doc_folder} FILES_MATCHING PATTERN *.md)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${doc_folder} RENAME copyright)

configure_package_config_file(${PROJECT_SOURCE_DIR}/client/cmake/neutrondConfig.cmake.in neutrondConfig.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_BINDIR)
# A firmware's build has 32-bit pointers.
write_basic_package_version_file(neutrondConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/neutrondConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/neutrondConfigVersion.cmake
              ${PROJECT_SOURCE_DIR}/client/cmake/NeutrondModel.cmake
              ${PROJECT_SOURCE_DIR}/client/cmake/NeutrondSdks.cmake DESTINATION ${package_folder})

function(install_completion shell folder name)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:neutronc>]] completion ${shell} OUTPUT_FILE [[${script}]]
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()
install_completion(bash bash-completion/completions neutronc)
install_completion(zsh zsh/vendor-completions _neutronc)

# install_notices(PACKAGE...) passes on the licences of Debian packages whose code we ship.
function(install_notices)
  foreach(package ${ARGN})
    find_file(notice NAMES share/doc/${package}/copyright PATHS ENV CMAKE_PREFIX_PATH /usr NO_DEFAULT_PATH NO_CACHE)
    if(notice)
      file(REAL_PATH ${notice} notice)
      install(FILES ${notice} DESTINATION ${doc_folder}/third-party RENAME ${package})
    endif()
    unset(notice)
  endforeach()
endfunction()
install_notices(libabsl-dev libboost1.81-dev libc-ares-dev libcli11-dev libflatbuffers-dev libfmt-dev libgrpc-dev
                libprotobuf-dev libre2-dev libtoml11-dev libutfcpp-dev libxxhash-dev nlohmann-json3-dev)

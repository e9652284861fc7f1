# Compiles a model as a step of a firmware's build. docs/firmware.md has the details.
#
#   neutrond_add_model(<name> MODEL <file.pte>
#                      [BOARD <profile.toml>] [TOOLCHAIN neutron@<version>] [SERVER <address>]
#                      [REQUIRE_FULL_NPU] [MIN_NPU_SHARE <percent>] [MIN_NPU_MAC_SHARE <percent>]
#                      [MAX_PARTITIONS <n>] [MAX_PROGRAM <size>] [MAX_METHOD_POOL <size>]
#                      [MAX_TEMP_POOL <size>] [MAX_RAM <size>] [MAX_TIME <time>] [MIN_SNR <dB>]
#                      [BASELINE <report.json>]
#                      [OPTIONS <neutronc flag>...] [DEPENDS <file or target>...])
#
# <name> becomes a library. A target that links it can include "<name>_pte.h".

include_guard(GLOBAL)
cmake_policy(VERSION 3.20...3.25)

# Lists, and the rules of a Makefile, end a path at a semicolon. A link stands in for such a file.
function(_neutrond_stand_in variable link)
  if("${${variable}}" MATCHES ";")
    file(CREATE_LINK "${${variable}}" "${link}" SYMBOLIC)
    set(${variable} "${link}" PARENT_SCOPE)
  endif()
endfunction()

# Of the flags in the list `words`, those that say how to reach the daemon.
function(_neutrond_server_flags result words)
  set(takes_value "--(server|token-file|server-ca|client-cert|client-key|timeout|retry)")
  set(found "")
  set(previous "")
  foreach(word IN LISTS ${words})
    if(word MATCHES "^(${takes_value}(=.*)?|--insecure-token)$" OR previous MATCHES "^${takes_value}$")
      string(REPLACE ";" "\\;" escaped "${word}")
      list(APPEND found "${escaped}")
    endif()
    set(previous "${word}")
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

function(neutrond_add_model name)
  set(files BOARD BASELINE)
  set(values TOOLCHAIN SERVER MIN_NPU_SHARE MIN_NPU_MAC_SHARE MAX_PARTITIONS MAX_PROGRAM MAX_METHOD_POOL
             MAX_TEMP_POOL MAX_RAM MAX_TIME MIN_SNR)
  cmake_parse_arguments(PARSE_ARGV 1 ARG REQUIRE_FULL_NPU "MODEL;${files};${values}" "OPTIONS;DEPENDS")
  set(call "neutrond_add_model(${name})")
  if(NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    message(FATAL_ERROR "${call}: the name also names a C array, so use a letter, then letters, digits and _")
  elseif(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${call}: unknown arguments: ${ARG_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED ARG_MODEL)
    message(FATAL_ERROR "${call}: MODEL <file.pte> is missing")
  endif()

  # neutronc runs on the build machine, so a cross toolchain's root is no place to look for it.
  find_program(NEUTRONC_EXECUTABLE neutronc HINTS "${neutrond_BIN_DIR}" NO_CMAKE_FIND_ROOT_PATH)
  if(NOT NEUTRONC_EXECUTABLE)
    message(FATAL_ERROR "${call}: neutronc is not on the PATH; install it, or set NEUTRONC_EXECUTABLE")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/neutrond/${name}")
  file(MAKE_DIRECTORY "${folder}")
  cmake_path(ABSOLUTE_PATH ARG_MODEL NORMALIZE)
  set(inputs "${ARG_MODEL}")
  _neutrond_stand_in(inputs "${folder}/MODEL.link")
  set(flags "")
  foreach(keyword IN LISTS files values)
    if(NOT keyword IN_LIST ARGN)
      continue()
    elseif("${ARG_${keyword}}" STREQUAL "")
      # A variable that is not set must not switch a gate off.
      message(FATAL_ERROR "${call}: ${keyword} has no value")
    elseif(keyword IN_LIST files)
      cmake_path(ABSOLUTE_PATH ARG_${keyword} NORMALIZE)
      set(input "${ARG_${keyword}}")
      _neutrond_stand_in(input "${folder}/${keyword}.link")
      list(APPEND inputs "${input}")
    endif()
    string(TOLOWER "--${keyword}" flag)
    string(REPLACE _ - flag ${flag})
    string(REPLACE ";" "\\;" value "${ARG_${keyword}}")
    list(APPEND flags ${flag} "${value}")
  endforeach()
  if(ARG_REQUIRE_FULL_NPU)
    list(APPEND flags --require-full-npu)
  endif()
  string(APPEND flags ";${ARG_OPTIONS}")

  set(sdks "${folder}/sdks.stamp")
  _neutrond_server_flags(server_flags flags)
  add_custom_target(
    ${name}_sdks
    COMMAND "${CMAKE_COMMAND}" "-DSTAMP=${sdks}" "-DNEUTRONC=${NEUTRONC_EXECUTABLE}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/NeutrondSdks.cmake" -- ${server_flags}
    BYPRODUCTS "${sdks}"
    COMMENT "Checking the SDK for the model ${name}"
    VERBATIM)

  set(header "${folder}/${name}_pte.h")
  set(program "${folder}/${name}.pte")
  set(report "${folder}/${name}.json")
  add_custom_command(
    OUTPUT "${header}" "${program}"
    BYPRODUCTS "${report}"
    COMMAND "${NEUTRONC_EXECUTABLE}" compile "${ARG_MODEL}" --output "${program}" --header "${header}"
            --header-name ${name} --report "${report}" ${flags}
    DEPENDS ${inputs} "${sdks}" "${NEUTRONC_EXECUTABLE}" ${ARG_DEPENDS}
    COMMENT "Compiling the model ${name} for the Neutron NPU"
    VERBATIM)

  # One target owns the command, so that several users cannot run it at once.
  add_custom_target(${name}_pte DEPENDS "${header}")
  add_dependencies(${name}_pte ${name}_sdks)
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_pte)
  target_include_directories(${name} INTERFACE "${folder}")
  set_target_properties(${name} PROPERTIES NEUTROND_HEADER "${header}" NEUTROND_PROGRAM "${program}"
                                           NEUTROND_REPORT "${report}")
endfunction()

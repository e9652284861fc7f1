# A script that neutrond_add_model() runs in every build. It changes STAMP only when the daemon's SDKs have changed.
#
#   cmake -DSTAMP=<file> -DNEUTRONC=<program> -P NeutrondSdks.cmake -- [<flag that names the daemon>...]

cmake_policy(VERSION 3.20...3.25)

set(flags "")
set(is_flag FALSE)
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(i RANGE ${last})
  if(is_flag)
    string(REPLACE ";" "\\;" word "${CMAKE_ARGV${i}}")
    list(APPEND flags "${word}")
  elseif("${CMAKE_ARGV${i}}" STREQUAL "--")
    set(is_flag TRUE)
  endif()
endforeach()

execute_process(COMMAND "${NEUTRONC}" status --format json ${flags}
                RESULT_VARIABLE failed OUTPUT_VARIABLE status ERROR_VARIABLE cause)
if(NOT failed)
  string(JSON toolchains GET "${status}" toolchains)
  file(WRITE "${STAMP}.new" "${toolchains}")
  configure_file("${STAMP}.new" "${STAMP}" COPYONLY)
elseif(EXISTS "${STAMP}")
  # A firmware whose model is up to date still builds without its daemon.
  message(WARNING "Could not check whether the daemon's SDK has changed. ${cause}")
else()
  # The compile that follows says what is wrong.
  file(WRITE "${STAMP}" "")
endif()

# neutrond_quick_start(PROGRAM) is for a program that runs for milliseconds, of which the loader takes a good part.
# OpenSSL and zlib stay shared, to get the system's updates.

include(CheckLinkerFlag)
check_linker_flag(CXX "-fuse-ld=bfd;-Wl,--fatal-warnings,-z,pack-relative-relocs" NEUTROND_CAN_PACK_RELOCATIONS)

function(neutrond_quick_start program)
  # A shared gRPC, or a sanitizer's runtime, would load a second libstdc++.
  if(NOT NEUTROND_STATIC_GRPC OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    return()
  endif()
  target_link_libraries(${program} PRIVATE neutrond_static_fmt)
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc -Wl,--as-needed,--gc-sections)
  if(NEUTROND_CAN_PACK_RELOCATIONS)
    # glibc refuses the relocations that mold 1.10 packs.
    target_link_options(${program} PRIVATE -fuse-ld=bfd -Wl,-z,pack-relative-relocs)
  endif()
endfunction()

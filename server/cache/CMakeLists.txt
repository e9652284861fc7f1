find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

neutrond_library(
  neutrond_cache
  SOURCES cache.cpp
          checksum.cpp
          clock.cpp
          counters.cpp
          directory.cpp
          disk.cpp
          disk_tier.cpp
          entry.cpp
          fingerprint.cpp
          flights.cpp
          key.cpp
          labels.cpp
          memory_tier.cpp
          redis/address.cpp
          redis/client.cpp
          redis/connection.cpp
          redis/leases.cpp
          redis/redis_tier.cpp
          sha256.cpp
          tiers.cpp
  PUBLIC neutrond_base Threads::Threads
  PRIVATE neutrond_host neutrond_graph OpenSSL::Crypto PkgConfig::HIREDIS PkgConfig::XXHASH)

# It picks the host's widest vector instructions, but not every build of the library has it.
include(CheckLibraryExists)
check_library_exists("${XXHASH_LINK_LIBRARIES}" XXH3_128bits_update_dispatch "" NEUTROND_XXHASH_DISPATCH)
if(NEUTROND_XXHASH_DISPATCH)
  target_compile_definitions(neutrond_cache PRIVATE NEUTROND_XXHASH_DISPATCH)
endif()

find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
find_library(XXHASH_ARCHIVE libxxhash.a REQUIRED)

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
  PUBLIC neutrond_support Threads::Threads
  PRIVATE neutrond_common neutrond_graph OpenSSL::Crypto PkgConfig::HIREDIS ${XXHASH_ARCHIVE})

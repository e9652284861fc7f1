find_package(PkgConfig REQUIRED)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

neutrond_library(
  neutrond_cache
  SOURCES account_marks.cpp
          cache.cpp
          checksum.cpp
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
          partition_list.cpp
          redis/address.cpp
          redis/client.cpp
          redis/connection.cpp
          redis/fleet.cpp
          redis/layout.cpp
          redis/leases.cpp
          redis/purge_log.cpp
          redis/redis_tier.cpp
          redis/transport.cpp
          tiers.cpp
  PUBLIC neutrond_host Threads::Threads
  PRIVATE neutrond_graph Boost::url OpenSSL::SSL PkgConfig::HIREDIS PkgConfig::XXHASH)

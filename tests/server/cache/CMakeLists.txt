neutrond_test(
  cache_test
  SOURCES explain_test.cpp
          flights_test.cpp
          formats_test.cpp
          purge_log_test.cpp
          redis_server.cpp
          redis_test.cpp
          shares_test.cpp
          tiers_test.cpp
  LIBRARIES neutrond_cache neutrond_graph_text)

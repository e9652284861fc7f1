neutrond_test(
  admission_test
  SOURCES budget_test.cpp worker_pool_test.cpp
  LIBRARIES neutrond_admission)

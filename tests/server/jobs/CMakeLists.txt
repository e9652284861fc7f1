neutrond_test(
  jobs_test
  SOURCES compile_test.cpp request_test.cpp
  LIBRARIES neutrond_jobs neutrond_executorch neutrond_graph_text)

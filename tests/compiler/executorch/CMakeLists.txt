neutrond_test(
  executorch_test
  SOURCES reader_test.cpp writer_test.cpp
  LIBRARIES neutrond_executorch neutrond_graph_text)

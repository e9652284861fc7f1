neutrond_test(
  payload_test
  SOURCES payload_test.cpp
  LIBRARIES neutrond_payload)

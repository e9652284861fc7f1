neutrond_test(client_test SOURCES client_test.cpp LIBRARIES neutrond_client)

# Who may call, and the threads, memory and converter slots that calls compete for.
neutrond_library(
  neutrond_admission
  SOURCES access.cpp budget.cpp open_calls.cpp worker_pool.cpp
  PUBLIC neutrond_host Threads::Threads)

neutrond_library(neutrond_partition SOURCES place.cpp schedule.cpp PUBLIC neutrond_ops PRIVATE Boost::headers)

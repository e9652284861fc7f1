neutrond_add_present_subdirectories(support graph graph/text executorch passes ops partition litert payload)

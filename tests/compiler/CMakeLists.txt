neutrond_add_present_subdirectories(support graph executorch passes ops partition litert payload)

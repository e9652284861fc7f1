neutrond_add_present_subdirectories(support graph executorch target passes litert ops partition payload)

add_subdirectory(admission)
add_subdirectory(cache)
add_subdirectory(jobs)

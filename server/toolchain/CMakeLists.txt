# The daemon carries its Python scripts, so that it is one file to install.
file(READ warden.py WARDEN_SCRIPT)
file(READ worker.py WORKER_SCRIPT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS warden.py worker.py)
configure_file(scripts.h.in ${NEUTROND_GENERATED_DIR}/toolchain_scripts.h @ONLY)

neutrond_library(
  neutrond_toolchain
  SOURCES neutron.cpp
          process_tree.cpp
          reference.cpp
          run_directory.cpp
          supervisor.cpp
          toolchains.cpp
  PUBLIC neutrond_target Threads::Threads
  PRIVATE neutrond_host Boost::headers)

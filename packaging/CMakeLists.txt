# What `cmake --install`, CPack and the wheel's build put where. The components are:
#   runtime      the programs and the CMake function
#   development  the C++ client
#   debian       the service; only in the .deb
#   wheel        the shared libraries that a host may lack; only in the wheel
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/neutrond)
set(doc_folder ${CMAKE_INSTALL_DATADIR}/doc/neutrond)

include(Runtime.cmake)
if(SKBUILD)
  include(wheel/Wheel.cmake)
else()
  include(Development.cmake)
  include(debian/Debian.cmake)
endif()

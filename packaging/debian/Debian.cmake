set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME debian)

set(systemd ${PROJECT_SOURCE_DIR}/deploy/systemd)
install(FILES ${systemd}/neutrond.service DESTINATION /lib/systemd/system EXCLUDE_FROM_ALL)
install(FILES ${systemd}/sysusers.conf DESTINATION lib/sysusers.d RENAME neutrond.conf EXCLUDE_FROM_ALL)
install(FILES ${systemd}/neutrond.toml DESTINATION /etc/neutrond EXCLUDE_FROM_ALL)

set(NEUTROND_MAINTAINER "The neutrond project" CACHE STRING "The Maintainer field of the Debian packages")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime debian development)
set(CPACK_PACKAGE_CONTACT ${NEUTROND_MAINTAINER})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compile service for ExecuTorch models on NXP's eIQ Neutron NPU")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME neutrond)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION
    "The daemon, its systemd unit, the client neutronc and a CMake function for\nfirmware builds. NXP's SDK is not included.")
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PROGRAMS_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/)

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME neutrond-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The C++ client: a static library, its headers and its CMake target.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
# gRPC's CMake package refuses to load without the plugins.
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
    "neutrond (= ${PROJECT_VERSION}), libfmt-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc")

include(CPack)
cpack_add_component(runtime GROUP programs)
cpack_add_component(debian GROUP programs)

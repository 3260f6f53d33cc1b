# `cpack` in the build folder makes a Debian package of all that `cmake --install` installs.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The Moonquake project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA and TCP transfer engine, with the harness that breaks it")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Moonquake moves memory between machines, and replays faults from short
scenario files with no RDMA card. This has the command, the libraries and
their headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
# The binaries are not stripped, since a crash's signature is made from the names in its stack.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
# A program needs these packages to link the static libraries.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "cmake, pkg-config, libibverbs-dev, libnl-route-3-dev, libhwloc-dev, liburing-dev, libsodium-dev, libhiredis-dev, libcurl4-openssl-dev, libfmt-dev, libspdlog-dev, libyaml-cpp-dev")

# The trigger runs ldconfig, so that the dynamic linker finds libtransfer_engine.so.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/debian/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/triggers)

# A package may lack a feature only if its option is OFF. cpack runs this file before it starts.
if(moonquake_features_not_found)
  list(JOIN moonquake_features_not_found ", " options)
  set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/debian/refusal.cmake)
  file(CONFIGURE OUTPUT ${CPACK_PROJECT_CONFIG_FILE} CONTENT "message(FATAL_ERROR \"This build \
lacks the libraries for ${options}; install them, or set those options to OFF\")\n")
endif()
include(CPack)

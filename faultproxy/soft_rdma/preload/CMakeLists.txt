# The library that `moonquake exec` preloads.
moonquake_glob(sources "*.cpp" .)
add_library(moonquake_verbs MODULE ${sources})
target_link_libraries(moonquake_verbs PRIVATE moonquake_ibverbs_shim moonquake_rpc fmt::fmt)
# It is loaded into third-party programs, so it has as few dependencies as possible, and exports
# only C symbols.
target_link_options(moonquake_verbs PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden.map
  LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,nodelete,-z,now)
set_target_properties(moonquake_verbs PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/moonquake
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/hidden.map)
install(TARGETS moonquake_verbs DESTINATION ${CMAKE_INSTALL_LIBDIR}/moonquake)

# The library that `moonquake exec` preloads.
find_package(spdlog REQUIRED)
moonquake_glob(sources "*.cpp" .)
add_library(moonquake_verbs MODULE ${sources})
target_link_options(moonquake_verbs PRIVATE LINKER:--wrap=timerfd_settime)
target_link_libraries(moonquake_verbs PRIVATE moonquake_ibverbs_shim moonquake_rpc fmt::fmt spdlog::spdlog)
# It is loaded into third-party programs, which may bring their own copy of any library. So it exports
# only C symbols, and loads only libc and libgcc_s, whose unwinder a process must share. A sanitizer's
# runtime needs the shared libstdc++ anyway.
if(NOT MOONQUAKE_SANITIZER)
  target_link_options(moonquake_verbs PRIVATE -static-libstdc++)
endif()
set_source_files_properties(bundled_libraries.cpp lazy_imports.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_link_options(moonquake_verbs PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden.map
  LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,nodelete,-z,now)
set_target_properties(moonquake_verbs PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/moonquake
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/hidden.map)
install(TARGETS moonquake_verbs DESTINATION ${CMAKE_INSTALL_LIBDIR}/moonquake)

# The soname has no version, since programs that were linked against Mooncake's library ask for
# none.
moonquake_glob(sources "*.cpp" .)
add_library(transfer_engine SHARED ${sources})
add_library(moonquake::transfer_engine ALIAS transfer_engine)
target_include_directories(transfer_engine
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(transfer_engine PRIVATE moonquake_bindings)
# The library is never unloaded, since an engine's threads may outlive a plugin's dlclose.
target_link_options(transfer_engine PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(transfer_engine PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(MOONQUAKE_BUILD_TESTS)
  add_subdirectory(tests)
endif()

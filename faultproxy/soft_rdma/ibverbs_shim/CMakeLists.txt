# The ibv_ functions over any Verbs. They are objects, since nothing that links them names them all.
moonquake_glob(sources "*.cpp" .)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_library(moonquake_stand_in OBJECT ${sources})
target_include_directories(moonquake_stand_in PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(moonquake_stand_in PUBLIC moonquake::engine ${CMAKE_DL_LIBS} PRIVATE fmt::fmt)
target_link_options(moonquake_stand_in INTERFACE
  -rdynamic LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
set_property(TARGET moonquake_stand_in PROPERTY INTERFACE_LINK_DEPENDS
  ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
set_source_files_properties(loader.cpp device_file.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

moonquake_tests(stand_in_tests DIRS . LINK moonquake_stand_in moonquake::faultproxy fmt::fmt THREADS)

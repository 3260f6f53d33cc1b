# What code that is compiled with -fsanitize=thread links, in place of ThreadSanitizer's runtime.
# Our own programs link the static library, and users' programs the shared one.
moonquake_library(moonquake_tsan_static DIRS .)
add_library(moonquake_tsan SHARED entry_points.cpp)
target_include_directories(moonquake_tsan PRIVATE ${PROJECT_SOURCE_DIR})
foreach(library moonquake_tsan_static moonquake_tsan)
  target_compile_options(${library} PRIVATE ${uninstrumented} -mcx16)
endforeach()
target_link_options(moonquake_tsan PRIVATE -fno-sanitize=all LINKER:--as-needed)
set_target_properties(moonquake_tsan PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
install(TARGETS moonquake_tsan)

# A library that is loaded later may leave the entry points undefined. The preloaded library's
# exports.map names them too.
target_link_options(moonquake_tsan_static INTERFACE LINKER:-u,__tsan_init)
target_link_libraries(moonquake_lockstep_preload PRIVATE moonquake_tsan_static)
add_dependencies(moonquake_lockstep moonquake_tsan)
# The entry points refer to the scheduler weakly, which takes nothing out of an archive.
target_link_options(moonquake_scheduler INTERFACE LINKER:-u,moonquakeBeforeAccess)
if(NOT MOONQUAKE_SANITIZER STREQUAL "tsan")
  target_link_libraries(moonquake_lockstep PUBLIC moonquake_tsan_static)
endif()

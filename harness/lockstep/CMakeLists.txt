# The scheduler that runs real threads one at a time, in virtual time.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  moonquake_library(moonquake_lockstep DIRS elsewhere PUBLIC moonquake::engine)
  add_subdirectory(tests)
  return()
endif()

# The names of the system calls come from the kernel's header.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -x c++ -dM -E -include asm/unistd.h /dev/null
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" calls "${macros}")
list(SORT calls)
list(TRANSFORM calls REPLACE "__NR_([a-z0-9_]+) ([0-9]+)" "names[\\2] = \"\\1\"")
list(JOIN calls ";\n" calls)
file(CONFIGURE OUTPUT syscall_names.inc CONTENT "${calls};\n")

# This part runs inside the system calls of any code, a sanitizer's included, so it is never
# instrumented. It is optimised in every build, since each call and each lock passes through it.
moonquake_library(moonquake_scheduler DIRS scheduler calls files runtime)
target_include_directories(moonquake_scheduler
  PRIVATE ${CMAKE_CURRENT_BINARY_DIR} $<TARGET_PROPERTY:moonquake::engine,INTERFACE_INCLUDE_DIRECTORIES>)
set(uninstrumented -O2 -fno-sanitize=all -U_GLIBCXX_ASSERTIONS -fvisibility=hidden)
target_compile_options(moonquake_scheduler PRIVATE ${uninstrumented})
# Stack traces leave out the frames in this section.
add_custom_command(TARGET moonquake_scheduler POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --rename-section .text=lockstep_text $<TARGET_FILE:moonquake_scheduler>)

moonquake_library(moonquake_lockstep DIRS session
  PUBLIC moonquake::engine
  PRIVATE moonquake_scheduler moonquake_process fmt::fmt)
target_compile_options(moonquake_lockstep PRIVATE ${uninstrumented})

add_library(moonquake_lockstep_preload MODULE preload/preload.cpp)
target_include_directories(moonquake_lockstep_preload
  PRIVATE ${PROJECT_SOURCE_DIR} $<TARGET_PROPERTY:moonquake::engine,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(moonquake_lockstep_preload PRIVATE ${uninstrumented})
target_link_libraries(moonquake_lockstep_preload PRIVATE moonquake_scheduler)
# It replaces a function of libstdc++, of which it also has a copy.
target_link_options(moonquake_lockstep_preload PRIVATE -fno-sanitize=all -static-libstdc++
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map
  LINKER:--gc-sections,--as-needed,-z,nodelete,-z,now,-z,initfirst,-z,muldefs)
set_target_properties(moonquake_lockstep_preload PROPERTIES
  OUTPUT_NAME moonquake_lockstep
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/moonquake
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
add_dependencies(moonquake_lockstep moonquake_lockstep_preload)
install(TARGETS moonquake_lockstep_preload DESTINATION ${CMAKE_INSTALL_LIBDIR}/moonquake)

add_subdirectory(tsan)
add_subdirectory(tests)

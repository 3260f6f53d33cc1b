# With MOONQUAKE_SWITCH_POINTS, the engine and its bindings are compiled with ThreadSanitizer's
# instrumentation and linked with lockstep's entry points, so that their accesses are switch points.
# The harness is not instrumented.
if(NOT MOONQUAKE_SWITCH_POINTS)
  return()
endif()
if(MOONQUAKE_SANITIZER OR NOT TARGET moonquake_tsan_static)
  message(FATAL_ERROR "MOONQUAKE_SWITCH_POINTS needs the moonquake command, x86-64 and no sanitizer")
endif()

if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  set(no_call_tracking -fno-sanitize-thread-func-entry-exit)
else()
  # GCC warns that the runtime, which is not linked, does not understand fences.
  set(no_call_tracking --param=tsan-instrument-func-entry-exit=0 -Wno-tsan)
endif()
foreach(library moonquake_engine moonquake_bindings transfer_engine)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -fsanitize=thread ${no_call_tracking})
  endif()
endforeach()
target_link_libraries(moonquake_engine PRIVATE $<BUILD_INTERFACE:moonquake_tsan_static>)

if(NOT MOONQUAKE_BUILD_TESTS)
  return()
endif()

moonquake_tests(lockstep_tests DIRS . LINK moonquake_lockstep moonquake_netns moonquake_process)
target_compile_definitions(lockstep_tests PRIVATE
  MOONQUAKE_LOCKSTEP_PRELOAD="${PROJECT_BINARY_DIR}/lib/moonquake/libmoonquake_lockstep.so")

if(TARGET moonquake_tsan AND NOT MOONQUAKE_SANITIZER STREQUAL "tsan")
  # They are built as the manual tells users to: a library that leaves the entry points undefined,
  # and a program that links them.
  add_library(lockstep_instrumented_library MODULE instrumented/cases.cpp)
  add_executable(lockstep_instrumented_program instrumented/cases.cpp instrumented/main.cpp)
  target_link_libraries(lockstep_instrumented_program PRIVATE moonquake_tsan)
  foreach(target lockstep_instrumented_library lockstep_instrumented_program)
    target_compile_options(${target} PRIVATE
      -O1 -mcx16 -fno-sanitize=all -fsanitize=thread $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
    target_link_options(${target} PRIVATE -fno-sanitize=all)
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(lockstep_tests ${target})
  endforeach()
  target_link_options(lockstep_tests PRIVATE -rdynamic)
  target_compile_definitions(lockstep_tests PRIVATE
    MOONQUAKE_INSTRUMENTED_LIBRARY="$<TARGET_FILE:lockstep_instrumented_library>"
    MOONQUAKE_INSTRUMENTED_PROGRAM="$<TARGET_FILE:lockstep_instrumented_program>")
else()
  target_compile_definitions(lockstep_tests PRIVATE
    MOONQUAKE_INSTRUMENTED_LIBRARY="" MOONQUAKE_INSTRUMENTED_PROGRAM="")
endif()

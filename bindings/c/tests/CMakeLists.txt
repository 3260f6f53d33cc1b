# The tests are compiled as C, against the shared library. Each `TEST(Name)` has its own process.
enable_language(C)

moonquake_glob(sources "*.c" .)
add_executable(c_tests ${sources})
set_target_properties(c_tests PROPERTIES
  C_STANDARD 11 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(c_tests PRIVATE -Wpedantic -g)
target_compile_definitions(c_tests PRIVATE _GNU_SOURCE)
target_link_libraries(c_tests PRIVATE moonquake::transfer_engine Threads::Threads)
if(MOONQUAKE_SANITIZER)
  # The library takes the sanitizer's C++ runtime from the program.
  set_target_properties(c_tests PROPERTIES LINKER_LANGUAGE CXX)
endif()
add_dependencies(threaded_tests c_tests)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  file(STRINGS ${source} names REGEX "^TEST\\(")
  list(TRANSFORM names REPLACE "^TEST\\(([A-Za-z0-9]+).*" "\\1")
  foreach(name IN LISTS names)
    if(NOT name MATCHES "^On(Stuck)?Rdma")
      add_test(NAME C.${name} COMMAND c_tests ${name})
    elseif(MOONQUAKE_BUILD_HARNESS AND NOT MOONQUAKE_SANITIZER)
      set(faults "")
      if(name MATCHES "^OnStuck")
        set(faults --faults ${CMAKE_CURRENT_SOURCE_DIR}/stuck_device.yaml)
      endif()
      add_test(NAME C.${name} COMMAND moonquake exec ${faults} -- $<TARGET_FILE:c_tests> ${name})
    else()
      # `exec` would load a second copy of a sanitizer's runtime.
      add_test(NAME C.${name} COMMAND c_tests ${name})
      set_tests_properties(C.${name} PROPERTIES DISABLED ON)
    endif()
    set_tests_properties(C.${name} PROPERTIES TIMEOUT 300 LABELS threads)
  endforeach()
endforeach()
if(MOONQUAKE_SANITIZER STREQUAL tsan)
  # Under ThreadSanitizer, the handler does not run in the child of a process with threads.
  set_tests_properties(C.ASignalToAForkedChildLeavesTheParentsEngineAlone PROPERTIES DISABLED ON)
endif()

add_test(NAME C.ExportsItsHeadersFunctionsAndNothingElse
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exports $<TARGET_FILE:transfer_engine>)

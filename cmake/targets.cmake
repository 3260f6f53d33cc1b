# Targets are made from folders: `x_test.cpp` is a test of the `x.cpp` beside it, so adding a file
# needs no change here.

if(MOONQUAKE_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

function(moonquake_glob out pattern)
  list(TRANSFORM ARGN APPEND "/${pattern}" OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${out} ${files} PARENT_SCOPE)
endfunction()

# moonquake_library(NAME DIRS folder... [PUBLIC target...] [PRIVATE target...])
# A static library of the folders' sources, without their tests. Private headers are included by
# their path from the project's root.
function(moonquake_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DIRS;PUBLIC;PRIVATE")
  moonquake_glob(sources "*.cpp" ${arg_DIRS})
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# moonquake_tests(NAME DIRS folder... LINK target... [THREADS])
# One GoogleTest program of the folders' tests. THREADS labels them for ThreadSanitizer's leg.
function(moonquake_tests name)
  if(NOT MOONQUAKE_BUILD_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "THREADS" "" "DIRS;LINK")
  moonquake_glob(sources "*_test.cpp" ${arg_DIRS})
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  # Optimising test bodies costs far more compile time than it saves in running them.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${arg_LINK} GTest::gmock GTest::gtest_main)

  set(labels "")
  if(arg_THREADS)
    set(labels LABELS threads)
    if(NOT TARGET threaded_tests)
      add_custom_target(threaded_tests)
    endif()
    add_dependencies(threaded_tests ${name})
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300 ${labels})
endfunction()

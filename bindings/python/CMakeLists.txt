# The package is put together in the build's python/, which PYTHONPATH can name.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/moonquake)

moonquake_glob(sources "*.cpp" native)
Python_add_library(moonquake_python MODULE WITH_SOABI ${sources})
target_include_directories(moonquake_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(moonquake_python PRIVATE
  moonquake_bindings moonquake::faultproxy pybind11::headers)
target_compile_definitions(moonquake_python PRIVATE MOONQUAKE_HAS_CUDA=$<BOOL:${MOONQUAKE_HAS_CUDA}>)
# Another module of the process may hold its own copy of the engine.
target_link_options(moonquake_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(moonquake_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden)

file(MAKE_DIRECTORY ${package}/_alias/mooncake)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/moonquake
     moonquake/*.py moonquake/*.pyi moonquake/py.typed moonquake/_alias/mooncake/*.py)
foreach(file IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/moonquake/${file} ${package}/${file} SYMBOLIC)
endforeach()

if(MOONQUAKE_BUILD_TESTS)
  moonquake_glob(tests "*_test.py" tests)
  foreach(test IN LISTS tests)
    cmake_path(GET test STEM name)
    add_test(NAME Python.${name} COMMAND Python::Interpreter -B ${test} --verbose)
    set_tests_properties(Python.${name} PROPERTIES
      TIMEOUT 300 SKIP_REGULAR_EXPRESSION "OK \\(skipped="
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;MOONQUAKE_BUILD_DIR=${PROJECT_BINARY_DIR}")
  endforeach()

  add_library(fake_resolver MODULE tests/fake_resolver.cpp)
  target_compile_features(fake_resolver PRIVATE cxx_std_20)
  target_link_libraries(fake_resolver PRIVATE ${CMAKE_DL_LIBS})
  set_property(TEST Python.resolver_test APPEND
               PROPERTY ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:fake_resolver>")
endif()

moonquake_library(moonquake_exec DIRS . PUBLIC moonquake_harness moonquake_rpc moonquake_process
                                             moonquake_lockstep)
add_dependencies(moonquake_exec moonquake_verbs)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)
set(runtime "")
if(MOONQUAKE_SANITIZER AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  execute_process(
    COMMAND ${CMAKE_CXX_COMPILER}
            -print-file-name=libclang_rt.${MOONQUAKE_SANITIZER}-${CMAKE_SYSTEM_PROCESSOR}.so
    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
target_compile_definitions(moonquake_exec PRIVATE MOONQUAKE_SANITIZER_RUNTIME="${runtime}")

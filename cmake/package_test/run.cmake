# Installs BUILD into a scratch prefix, moves that, and builds and runs this folder's project on it.
set(scratch ${BUILD}/package_test)

function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${scratch})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/installed)
file(RENAME ${scratch}/installed ${scratch}/prefix)

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${scratch}/build -G ${GENERATOR}
    -D CMAKE_CXX_COMPILER=${COMPILER} -D CMAKE_PREFIX_PATH=${scratch}/prefix
    -D HAS_PROMETHEUS=${HAS_PROMETHEUS})
run(${CMAKE_COMMAND} --build ${scratch}/build)
run(${scratch}/build/user)
if(HAS_PROMETHEUS)
  run(${scratch}/build/monitored)
endif()
if(HAS_C)
  run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/c -B ${scratch}/c -G ${GENERATOR}
      -D CMAKE_PREFIX_PATH=${scratch}/prefix)
  run(${CMAKE_COMMAND} --build ${scratch}/c)
  run(${scratch}/c/user)
endif()
if(HAS_COMMAND)
  run(${scratch}/prefix/bin/moonquake --help)
  run(${scratch}/prefix/bin/moonquake exec -- grep -q /prefix/.*verbs.so /proc/self/maps)
endif()

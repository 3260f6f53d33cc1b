if(NOT MOONQUAKE_BUILD_TESTS)
  return()
endif()

moonquake_tests(lockstep_tests DIRS . LINK moonquake_lockstep moonquake_netns moonquake_process)
target_compile_definitions(lockstep_tests PRIVATE
  MOONQUAKE_LOCKSTEP_PRELOAD="${PROJECT_BINARY_DIR}/lib/moonquake/libmoonquake_lockstep.so")

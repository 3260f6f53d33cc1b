add_executable(write_and_notify write_and_notify.cpp)
target_link_libraries(write_and_notify PRIVATE moonquake::engine)

add_test(NAME Example.WritesBetweenTwoProcessesOverTcp
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:write_and_notify> tcp)
set_tests_properties(Example.WritesBetweenTwoProcessesOverTcp PROPERTIES TIMEOUT 120)

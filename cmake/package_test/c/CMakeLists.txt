# A user's project with no C++ in it.
cmake_minimum_required(VERSION 3.25)
project(moonquake_c_user LANGUAGES C)

find_package(moonquake 0.1 REQUIRED COMPONENTS transfer_engine)

add_executable(user user.c)
target_compile_options(user PRIVATE -std=c99 -pedantic-errors)
target_link_libraries(user PRIVATE moonquake::transfer_engine)

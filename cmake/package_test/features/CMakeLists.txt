# A user's project that links only the engine. ci/tests/features_test builds it.
cmake_minimum_required(VERSION 3.25)
project(moonquake_engine_user LANGUAGES CXX)

find_package(moonquake 0.1 REQUIRED)
add_executable(try_feature try_feature.cpp)
target_link_libraries(try_feature PRIVATE moonquake::engine)
# Every library on the link line must show in the program, even if nothing of it is used.
target_link_options(try_feature PRIVATE LINKER:--no-as-needed)

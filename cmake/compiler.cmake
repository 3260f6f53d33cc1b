# Language level, warnings and sanitizers, for every target of the project.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Fused multiply-add would make a simulated run depend on the compiler.
add_compile_options(-Wall -Wextra -Wshadow $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor>
                    -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  add_compile_options(-Wthread-safety)
else()
  # GCC 12 reports overlaps that do not exist in std::string's concatenation (its bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(MOONQUAKE_WERROR)
  add_compile_options(-Werror)
endif()

if(MOONQUAKE_SANITIZER STREQUAL "asan")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
elseif(MOONQUAKE_SANITIZER STREQUAL "tsan")
  add_compile_options(-fsanitize=thread -fno-omit-frame-pointer)
  add_link_options(-fsanitize=thread)
elseif(MOONQUAKE_SANITIZER)
  message(FATAL_ERROR "MOONQUAKE_SANITIZER is \"${MOONQUAKE_SANITIZER}\"; use asan or tsan")
endif()

if(MOONQUAKE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(MOONQUAKE_COVERAGE)
  # A campaign's children end by _exit or a signal, and would save no counts. Relocation lets them
  # count straight into a mapped file (%c in LLVM_PROFILE_FILE), which they share.
  add_compile_options(-fprofile-instr-generate -fcoverage-mapping -fcoverage-compilation-dir=.
                      -fprofile-update=atomic "SHELL:-mllvm -runtime-counter-relocation")
  add_link_options(-fprofile-instr-generate)
endif()

// The entry points for libFuzzer. FUZZ_TARGET names the fuzz target; if it is unset, the program
// lists them.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "harness/fuzz/targets.h"

namespace {

using moonquake::fuzz::FuzzTarget;

const FuzzTarget* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("FUZZ_TARGET");
  const auto targets = moonquake::fuzz::targets();
  if (name == nullptr) {
    for (const FuzzTarget& target : targets) std::cout << target.name << '\n';
    std::exit(0);
  }
  const auto named = std::ranges::find(targets, name, &FuzzTarget::name);
  if (named == targets.end()) std::exit(2);
  chosen = &*named;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

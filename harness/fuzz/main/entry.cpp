// libFuzzer's way in. FUZZ_TARGET names the target; without one, they are listed.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "harness/fuzz/targets.h"

namespace {

using moonquake::fuzz::Target;

const Target* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("FUZZ_TARGET");
  for (const Target& target : moonquake::fuzz::targets()) {
    if (name == nullptr) std::puts(target.name.data());  // NOLINT: each is a whole literal.
    if (name != nullptr && target.name == name) chosen = &target;
  }
  if (chosen == nullptr) std::exit(name == nullptr ? 0 : 2);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

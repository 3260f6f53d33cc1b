// Finds uses of freed memory in instrumented code, which is how many races end. A small block that
// such code has touched is not given back to malloc at once, but kept in quarantine.
#pragma once

namespace moonquake::lockstep {

/// Takes a block that the program is freeing. Returns the one to give to `free`, which may be null.
void* quarantine(void* block);
/// The block is about to be given to `realloc`.
void forgetBlock(void* block);

/// Aborts the program if the address is in quarantine. The caller must be the program's code.
void checkNotFreed(const volatile void* address);

}  // namespace moonquake::lockstep

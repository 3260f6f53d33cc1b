#include "harness/lockstep/runtime/process_history.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "harness/lockstep/runtime/freed_memory.h"
#include "harness/lockstep/runtime/runtime_scope.h"

namespace moonquake::lockstep {
namespace {

using Guard = std::int64_t;
int (*original_guard_acquire)(Guard*) = nullptr;
void (*original_guard_release)(Guard*) = nullptr;
void (*original_guard_abort)(Guard*) = nullptr;
int (*original_once)(pthread_once_t*, void (*)()) = nullptr;
void (*original_free)(void*) = nullptr;
void* (*original_realloc)(void*, std::size_t) = nullptr;

void addInitializerDepth(int change) {
  if (inProgram()) currentThread().initializer_depth += change;
}

int acquireGuard(Guard* guard) {
  const int must_initialize = original_guard_acquire(guard);
  if (must_initialize != 0) addInitializerDepth(1);
  return must_initialize;
}

template <void (*&Original)(Guard*)>
void endGuard(Guard* guard) {
  addInitializerDepth(-1);
  Original(guard);
}

int callOnce(pthread_once_t* flag, void (*initialize)()) {
  // The function may throw.
  const struct Scope {
    Scope() { addInitializerDepth(1); }
    ~Scope() { addInitializerDepth(-1); }
  } scope;
  return original_once(flag, initialize);
}

void freeBlock(void* block) { original_free(quarantine(block)); }

void* reallocateBlock(void* block, std::size_t size) {
  // See `normalizeInheritedTables`.
  if (block != nullptr && block == static_cast<void*>(environ) && size <= malloc_usable_size(block))
    return block;
  forgetBlock(block);
  return original_realloc(block, size);
}

}  // namespace

void* historyReplacementOf(std::string_view symbol) {
  void* found = nullptr;
  const auto offer = [&]<typename Function>(const char* name, Function*& original,
                                            Function* replacement) {
    if (symbol != name) return;
    if (original == nullptr) original = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
    if (original != nullptr) found = reinterpret_cast<void*>(replacement);
  };
  offer("__cxa_guard_acquire", original_guard_acquire, acquireGuard);
  offer("__cxa_guard_release", original_guard_release, endGuard<original_guard_release>);
  offer("__cxa_guard_abort", original_guard_abort, endGuard<original_guard_abort>);
  offer("pthread_once", original_once, callOnce);
  offer("free", original_free, freeBlock);
  offer("realloc", original_realloc, reallocateBlock);
  return found;
}

}  // namespace moonquake::lockstep

// The stand-in's dealings with the dynamic loader. It is always optimised and never instrumented,
// for the sake of the tail call.
#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "faultproxy/soft_rdma/ibverbs_shim/real_libibverbs.h"

namespace moonquake::standin {
namespace {

bool namesLibibverbs(const char* path) {
  if (path == nullptr) return false;
  const char* slash = std::strrchr(path, '/');
  const char* name = slash == nullptr ? path : slash + 1;
  return std::strstr(name, "libibverbs.so") == name;
}

/// What `dlopen` calls the object that holds this code. Null for the program itself.
[[gnu::noinline]] const char* ownName() {
  Dl_info info{};
  void* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&namesLibibverbs), &info, &map, RTLD_DL_LINKMAP);
  const char* name = static_cast<const link_map*>(map)->l_name;
  return *name == '\0' ? nullptr : name;
}

}  // namespace

void* nextDefinition(const char* name) {
  // Where there are two versions, glibc before 2.36 gives the older to `dlsym`.
  void* found = dlvsym(RTLD_NEXT, name, "IBVERBS_1.1");
  if (found == nullptr) found = dlsym(RTLD_NEXT, name);
  if (found != nullptr) return found;
  std::fprintf(stderr, "moonquake: no library after the stand-in for libibverbs has %s\n", name);
  std::abort();
}

}  // namespace moonquake::standin

// A look-up in the real library's handle would pass the stand-in by. One in the stand-in's goes on
// to the real library for what it lacks.
extern "C" void* dlopen(const char* path, int flags) noexcept {
  using namespace moonquake::standin;
  const auto next =
      reinterpret_cast<void* (*)(const char*, int) noexcept>(dlsym(RTLD_NEXT, "dlopen"));
  // A tail call, since the loader searches the RUNPATH of whoever it will return to.
  return next(namesLibibverbs(path) ? ownName() : path, flags);
}

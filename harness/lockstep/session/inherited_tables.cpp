// Two of the C library's tables grow on the heap of whichever thread adds to them. When and how
// they do depends on what the parent process had added.
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "harness/lockstep/lockstep.h"

namespace moonquake::lockstep {
namespace {

constexpr int kExitHandlersPerBlock = 32;
constexpr std::size_t kSpareVariables = 512;

// Each static object with a destructor adds a handler.
void startBlockOfExitHandlers() {
  // Clang drops a handler that it can see to be empty.
  void (*volatile const handler)() = [] {};
  const std::size_t allocated = mallinfo2().uordblks;
  for (int i = 0; i < kExitHandlersPerBlock && mallinfo2().uordblks == allocated; ++i)
    std::atexit(handler);
}

// `setenv` reallocates the array each time, which would leave pieces of the parent's heap in the
// calling thread's cache. The session's `realloc` leaves the array alone while it has room.
void makeRoomInEnvironment() {
  std::vector<char*> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    entries.push_back(*entry);
  const std::size_t count = entries.size();
  char placeholder[] = "=";
  entries.resize(count + kSpareVariables, placeholder);
  entries.push_back(nullptr);
  char** const original = environ;
  environ = entries.data();
  // This copies the entries to an array of the C library's own.
  setenv("MOONQUAKE_PLACEHOLDER", "", 1);
  if (environ == entries.data()) {
    environ = original;
  } else {
    environ[count] = nullptr;
  }
}

}  // namespace

void normalizeInheritedTables() {
  if (!active()) return;
  const Unobserved unobserved;
  makeRoomInEnvironment();
  startBlockOfExitHandlers();
}

}  // namespace moonquake::lockstep

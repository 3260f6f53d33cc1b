// The symbols that loaded objects ask the dynamic linker for, and the places that hold its answers.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string_view>

namespace moonquake::live {

/// The shared objects in this process, each by the address of its program headers.
using LoadedObjects = std::set<const void*>;
LoadedObjects loadedObjects();

struct Import {
  std::string_view object;  ///< Its path.
  const char* symbol = nullptr;
  bool own = false;  ///< The object defines the symbol too.
  std::uintptr_t* place = nullptr;
  bool sealed = false;  ///< The loader has made that page read-only.

  /// From now on the object finds the symbol at that address. Throws std::system_error.
  void redirect(void* address) const;
};

/// Of all objects but those.
void forEachImport(const LoadedObjects& except, const std::function<void(const Import&)>& visit);

}  // namespace moonquake::live

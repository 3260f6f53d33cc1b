// Lists the symbols that loaded objects import through the dynamic linker, and redirects them by
// patching their GOT entries.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string_view>

namespace moonquake::harness {

/// The shared objects in this process, each identified by the address of its program headers.
using LoadedObjects = std::set<const void*>;
LoadedObjects loadedObjects();

struct ImportedSymbol {
  std::string_view object;  ///< The path of the importing object.
  const char* symbol = nullptr;
  bool defined_locally = false;  ///< The object also defines the symbol.
  std::uintptr_t* got_entry = nullptr;
  bool read_only = false;  ///< The loader has made the entry's page read-only (RELRO).

  /// Makes the object resolve the symbol to `address` from now on. Throws std::system_error.
  void redirect(void* address) const;
};

/// Visits the imports of every loaded object that is not in `except`.
void forEachImport(const LoadedObjects& except,
                   const std::function<void(const ImportedSymbol&)>& visit);

}  // namespace moonquake::harness

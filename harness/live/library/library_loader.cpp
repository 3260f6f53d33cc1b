#include "harness/live/library/library_loader.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "faultproxy/soft_rdma/ibverbs_shim/path_calls.h"
#include "harness/lockstep/lockstep.h"
#include "harness/process/imported_symbols.h"
#include "harness/process/posix_util.h"

namespace moonquake::live {
namespace {

void* programSymbol(const char* symbol) { return dlsym(RTLD_DEFAULT, symbol); }

/// A sanitizer replaces `malloc`, for example. A library that bound to libc's would then free
/// memory that it did not allocate.
bool mallocIsReplaced() {
  return programSymbol("malloc") != dlsym(dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD), "malloc");
}

/// This program's definitions of these symbols are the libibverbs shim.
bool isShimSymbol(const std::string& symbol) {
  if (!symbol.starts_with("_Z") && shim::isLibcCall(programSymbol(symbol.c_str()))) return true;
  return symbol.starts_with("ibv_") || symbol.starts_with("_ibv_") || symbol == "dlopen";
}

/// Whether the symbol belongs to the compiler's runtime or the standard library, whose copies are
/// interchangeable.
bool isRuntimeSymbol(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return symbol.starts_with('_');
  symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZTVIGNKLP"), symbol.size()));
  if (symbol.starts_with("SS") || symbol.starts_with("SN") || symbol.starts_with("SP")) {
    // It is a typeinfo name.
    symbol.remove_prefix(std::min(symbol.find_first_not_of("NKP", 1), symbol.size()));
  }
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({"S", "9__gnu_cxx", "10__cxxabi", "nw", "na", "dl", "da"});
  return std::ranges::any_of(kPrefixes, [&](auto start) { return symbol.starts_with(start); });
}

using harness::demangled;
using harness::ImportedSymbol;
using harness::LoadedObjects;

std::string explainLoadError(const std::string& error) {
  if (error.find("__asan_") != std::string::npos)
    return "was built with a sanitizer, so run it with the command of the asan preset (" + error +
           ")";
  if (error.find("__tsan_") != std::string::npos || error.find("libtsan.") != std::string::npos) {
    return "needs ThreadSanitizer's runtime, so run it live with the command of the tsan preset; "
           "for lockstep, compile it with -fsanitize=thread but link it without (" +
           error + ")";
  }
  if (error.find("version `GLIBC_") != std::string::npos)
    return "was built for a newer C library than this machine's (" + error + ")";
  if (error.find("version `") != std::string::npos) {
    return "needs another copy of a library than the one that this process has loaded, and a "
           "process has only one; name the newest copy in LD_PRELOAD (" +
           error + ")";
  }
  const bool needs_preload = error.find("static TLS") != std::string::npos;
  return "cannot be loaded: " + error + (needs_preload ? "; name that in LD_PRELOAD" : "");
}

std::string findFunctions(void* library, bool notifies, MooncakeCApi& api) {
  std::string missing;
  const auto find = [&]<typename... Functions>(LibraryFunction<Functions>&... symbols) {
    ((symbols.address = reinterpret_cast<Functions*>(dlsym(library, symbols.name))), ...);
    for (const char* name : {(symbols.address == nullptr ? symbols.name : nullptr)...}) {
      if (name != nullptr) missing.append(missing.empty() ? "" : ", ").append(name);
    }
  };
  find(api.create, api.destroy, api.get_name, api.install, api.open, api.close, api.register_memory,
       api.unregister_memory, api.allocate_batch, api.free_batch, api.submit, api.get_status);
  if (notifies) {
    find(api.submit_and_notify, api.get_notifications, api.free_notifications);
  }
  return missing.empty() ? "" : "is missing symbols of Mooncake's classic C interface: " + missing;
}

/// Checks a library that was loaded without RTLD_DEEPBIND, so that its own symbols do not take
/// precedence.
std::string findSymbolClash(const LoadedObjects& before) {
  std::string clash;
  bool tsan_compatible = programSymbol("__tsan_on_report") == nullptr;
  harness::forEachImport(before, [&](const ImportedSymbol& import) {
    tsan_compatible |= std::string_view(import.symbol) == "__tsan_init";
    if (!clash.empty() || !import.defined_locally || isRuntimeSymbol(import.symbol)) return;
    if (programSymbol(import.symbol) == nullptr) return;
    clash = fmt::format(
        "would call this program's {} and not the one in {}, as the allocator is a sanitizer's or "
        "preloaded; link it with -Bsymbolic, or use the release build with nothing preloaded",
        demangled(import.symbol), import.object);
  });
  if (tsan_compatible) return clash;
  return "was built without ThreadSanitizer, which would report races that it does not have; use "
         "another build of this command";
}

std::string load(const std::string& path, bool notifies, const SymbolOverrides& overrides,
                 MooncakeCApi& api) {
  const bool deep_bind = !mallocIsReplaced();
  const LoadedObjects before = harness::loadedObjects();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | (deep_bind ? RTLD_DEEPBIND : 0));
  if (library == nullptr) return explainLoadError(dlerror());
  if (std::string why = findFunctions(library, notifies, api); !why.empty()) return why;

  if (!deep_bind) {
    if (std::string why = findSymbolClash(before); !why.empty()) return why;
  } else if (void* library_malloc = dlsym(library, "malloc");
             library_malloc != nullptr && library_malloc != programSymbol("malloc")) {
    return "links an allocator of its own; name that in LD_PRELOAD, so that the process has only "
           "one";
  }

  harness::forEachImport(before, [&](const ImportedSymbol& import) {
    if (import.defined_locally) return;
    if (const auto found = overrides.find(import.symbol); found != overrides.end()) {
      import.redirect(found->second);
    } else if (void* ours = isShimSymbol(import.symbol) ? programSymbol(import.symbol) : nullptr) {
      import.redirect(ours);
    }
  });
  lockstep::redirectImports();
  return "";
}

}  // namespace

Status loadLibrary(const std::string& path, bool notifies, const SymbolOverrides& overrides,
                   MooncakeCApi& api) {
  const std::string why = load(path, notifies, overrides, api);
  return why.empty() ? Status() : Status::InvalidArgument(fmt::format("{} {}", path, why));
}

}  // namespace moonquake::live

#include "harness/live/library/library_loader.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gnu/lib-names.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "harness/live/library/imported_symbols.h"
#include "harness/process/posix_util.h"

namespace moonquake::live {
namespace {

void* programsOwn(const char* symbol) { return dlsym(RTLD_DEFAULT, symbol); }

/// As it is by a sanitizer. A library that bound to libc's would then free what it did not
/// allocate.
bool mallocIsReplaced() {
  return programsOwn("malloc") != dlsym(dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD), "malloc");
}

/// The stand-in for libibverbs is this program's definition of these.
bool leadsToVerbs(std::string_view symbol) {
  return symbol.starts_with("ibv_") || symbol.starts_with("_ibv_") || symbol == "dlopen";
}

/// Of the compiler's or the standard library's, whose copies are all alike.
bool isStandard(std::string_view symbol) {
  if (!symbol.starts_with("_Z")) return symbol.starts_with('_');
  symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZTVIGNKLP"), symbol.size()));
  if (symbol.starts_with("SS") || symbol.starts_with("SN") || symbol.starts_with("SP")) {
    symbol.remove_prefix(std::min(symbol.find_first_not_of("NKP", 1), symbol.size()));  // A name.
  }
  constexpr auto kStarts =
      std::to_array<std::string_view>({"S", "9__gnu_cxx", "10__cxxabi", "nw", "na", "dl", "da"});
  return std::ranges::any_of(kStarts, [&](auto start) { return symbol.starts_with(start); });
}

using harness::demangled;

std::string explainLoadError(const std::string& error) {
  for (const char* sanitizer : {"asan", "tsan"}) {
    if (error.find(fmt::format("__{}_", sanitizer)) == std::string::npos) continue;
    return fmt::format(
        "was built with a sanitizer, so run it with the command of the {} preset ({})", sanitizer,
        error);
  }
  const bool comes_too_late = error.find("static TLS") != std::string::npos;
  return "cannot be loaded: " + error + (comes_too_late ? "; name that in LD_PRELOAD" : "");
}

std::string findFunctions(void* library, bool notifies, Classic& classic) {
  std::string missing;
  const auto find = [&]<typename... Functions>(Symbol<Functions>&... symbols) {
    ((symbols.address = reinterpret_cast<Functions*>(dlsym(library, symbols.name))), ...);
    for (const char* name : {(symbols.address == nullptr ? symbols.name : nullptr)...}) {
      if (name != nullptr) missing.append(missing.empty() ? "" : ", ").append(name);
    }
  };
  find(classic.create, classic.destroy, classic.get_name, classic.install, classic.open,
       classic.close, classic.register_memory, classic.unregister_memory, classic.allocate_batch,
       classic.free_batch, classic.submit, classic.get_status);
  if (notifies) {
    find(classic.submit_and_notify, classic.get_notifications, classic.free_notifications);
  }
  return missing.empty() ? "" : "is missing symbols of Mooncake's classic C interface: " + missing;
}

/// For a library that could not be given the first word on its symbols.
std::string findClash(const LoadedObjects& before) {
  std::string clash;
  bool sees_races = programsOwn("__tsan_init") == nullptr;
  forEachImport(before, [&](const Import& import) {
    sees_races |= std::string_view(import.symbol) == "__tsan_init";
    if (!clash.empty() || !import.own || isStandard(import.symbol)) return;
    if (programsOwn(import.symbol) == nullptr) return;
    clash = fmt::format(
        "would call this program's {} and not the one in {}, as the allocator is a sanitizer's or "
        "preloaded; link it with -Bsymbolic, or use the release build with nothing preloaded",
        demangled(import.symbol), import.object);
  });
  if (sees_races) return clash;
  return "was built without ThreadSanitizer, which would report races that it does not have; use "
         "another build of this command";
}

std::string load(const std::string& path, bool notifies, const Substitutes& substitutes,
                 Classic& classic) {
  const bool apart = !mallocIsReplaced();
  const LoadedObjects before = loadedObjects();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | (apart ? RTLD_DEEPBIND : 0));
  if (library == nullptr) return explainLoadError(dlerror());
  if (std::string why = findFunctions(library, notifies, classic); !why.empty()) return why;

  if (!apart) {
    if (std::string why = findClash(before); !why.empty()) return why;
  } else if (void* its = dlsym(library, "malloc"); its != nullptr && its != programsOwn("malloc")) {
    return "links an allocator of its own; name that in LD_PRELOAD, so that the process has only "
           "one";
  }

  forEachImport(before, [&](const Import& import) {
    if (import.own) return;
    if (const auto found = substitutes.find(import.symbol); found != substitutes.end()) {
      import.redirect(found->second);
    } else if (void* ours = leadsToVerbs(import.symbol) ? programsOwn(import.symbol) : nullptr) {
      import.redirect(ours);
    }
  });
  return "";
}

}  // namespace

Status loadLibrary(const std::string& path, bool notifies, const Substitutes& substitutes,
                   Classic& classic) {
  const std::string why = load(path, notifies, substitutes, classic);
  return why.empty() ? Status() : Status::InvalidArgument(fmt::format("{} {}", path, why));
}

}  // namespace moonquake::live

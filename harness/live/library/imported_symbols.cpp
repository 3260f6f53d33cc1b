#include "harness/live/library/imported_symbols.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <span>
#include <vector>

#include "harness/process/checked_fd.h"

namespace moonquake::live {
namespace {

static_assert(sizeof(void*) == 8, "64-bit machines all have relocations of the kind Elf64_Rela");

std::vector<dl_phdr_info> listObjects() {
  std::vector<dl_phdr_info> objects;
  const auto add = [](dl_phdr_info* object, std::size_t /*size*/, void* list) {
    static_cast<std::vector<dl_phdr_info>*>(list)->push_back(*object);
    return 0;
  };
  dl_iterate_phdr(add, &objects);
  return objects;
}

std::uintptr_t pageOf(std::uintptr_t address) { return address / getpagesize() * getpagesize(); }

void visitImports(const dl_phdr_info& object, const std::function<void(const Import&)>& visit) {
  const std::uintptr_t base = object.dlpi_addr;
  std::map<Elf64_Sxword, Elf64_Xword> tags;
  std::uintptr_t sealed_from = 0;
  std::uintptr_t sealed_to = 0;
  for (const Elf64_Phdr& part : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (part.p_type == PT_GNU_RELRO) {
      sealed_from = pageOf(base + part.p_vaddr);
      sealed_to = pageOf(base + part.p_vaddr + part.p_memsz);
    }
    if (part.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(base + part.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) tags[entry->d_tag] = entry->d_un.d_val;
  }
  // On some machines the loader has added the base to these, and on others not.
  const auto address = [&](int tag) { return tags[tag] < base ? base + tags[tag] : tags[tag]; };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));

  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    const auto* first = reinterpret_cast<const Elf64_Rela*>(address(table));
    for (const Elf64_Rela& relocation : std::span(first, tags[size] / sizeof *first)) {
      if (ELF64_R_SYM(relocation.r_info) == STN_UNDEF) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const std::uintptr_t place = base + relocation.r_offset;
      visit({.object = object.dlpi_name,
             .symbol = names + symbol.st_name,
             .own = symbol.st_shndx != SHN_UNDEF,
             .place = reinterpret_cast<std::uintptr_t*>(place),
             .sealed = sealed_from <= place && place < sealed_to});
    }
  }
}

}  // namespace

LoadedObjects loadedObjects() {
  LoadedObjects objects;
  for (const dl_phdr_info& object : listObjects()) objects.insert(object.dlpi_phdr);
  return objects;
}

void Import::redirect(void* address) const {
  const auto protect = [this](int access) {
    auto* page = reinterpret_cast<void*>(pageOf(reinterpret_cast<std::uintptr_t>(place)));
    if (sealed && mprotect(page, getpagesize(), access) != 0) {
      harness::throwErrno(std::string("cannot redirect the library's calls of ") + symbol);
    }
  };
  protect(PROT_READ | PROT_WRITE);
  *place = reinterpret_cast<std::uintptr_t>(address);
  protect(PROT_READ);
}

void forEachImport(const LoadedObjects& except, const std::function<void(const Import&)>& visit) {
  for (const dl_phdr_info& object : listObjects()) {
    if (!except.contains(object.dlpi_phdr)) visitImports(object, visit);
  }
}

}  // namespace moonquake::live

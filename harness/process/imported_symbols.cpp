#include "harness/process/imported_symbols.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <span>
#include <vector>

#include "harness/process/file_io.h"

namespace moonquake::harness {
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

void visitImports(const dl_phdr_info& object,
                  const std::function<void(const ImportedSymbol&)>& visit) {
  const std::uintptr_t base = object.dlpi_addr;
  std::map<Elf64_Sxword, Elf64_Xword> tags;
  std::uintptr_t relro_begin = 0;
  std::uintptr_t relro_end = 0;
  for (const Elf64_Phdr& header : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (header.p_type == PT_GNU_RELRO) {
      relro_begin = pageOf(base + header.p_vaddr);
      relro_end = pageOf(base + header.p_vaddr + header.p_memsz);
    }
    if (header.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const Elf64_Dyn*>(base + header.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) tags[entry->d_tag] = entry->d_un.d_val;
  }
  // The loader adds the base address to these entries on some architectures, and not on others.
  const auto address = [&](int tag) { return tags[tag] < base ? base + tags[tag] : tags[tag]; };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));

  for (const auto& [table, size] : {std::pair(DT_RELA, DT_RELASZ), {DT_JMPREL, DT_PLTRELSZ}}) {
    const auto* first = reinterpret_cast<const Elf64_Rela*>(address(table));
    for (const Elf64_Rela& relocation : std::span(first, tags[size] / sizeof *first)) {
      if (ELF64_R_SYM(relocation.r_info) == STN_UNDEF) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const std::uintptr_t got_entry = base + relocation.r_offset;
      visit({.object = object.dlpi_name,
             .symbol = names + symbol.st_name,
             .defined_locally = symbol.st_shndx != SHN_UNDEF,
             .got_entry = reinterpret_cast<std::uintptr_t*>(got_entry),
             .read_only = relro_begin <= got_entry && got_entry < relro_end});
    }
  }
}

}  // namespace

LoadedObjects loadedObjects() {
  LoadedObjects objects;
  for (const dl_phdr_info& object : listObjects()) objects.insert(object.dlpi_phdr);
  return objects;
}

void ImportedSymbol::redirect(void* address) const {
  const auto protect = [this](int access) {
    auto* page = reinterpret_cast<void*>(pageOf(reinterpret_cast<std::uintptr_t>(got_entry)));
    if (read_only && mprotect(page, getpagesize(), access) != 0) {
      throwErrno(std::string("cannot redirect the library's calls of ") + symbol);
    }
  };
  protect(PROT_READ | PROT_WRITE);
  *got_entry = reinterpret_cast<std::uintptr_t>(address);
  protect(PROT_READ);
}

void forEachImport(const LoadedObjects& except,
                   const std::function<void(const ImportedSymbol&)>& visit) {
  for (const dl_phdr_info& object : listObjects()) {
    if (!except.contains(object.dlpi_phdr)) visitImports(object, visit);
  }
}

}  // namespace moonquake::harness

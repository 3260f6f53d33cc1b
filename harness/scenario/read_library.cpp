// The key `library`. Only the file's header is read here: loading it would run its code.
#include <elf.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "engine/util/text/errno_text.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {
namespace {

/// What a short file lacks of it is zero. The fields up to `e_machine` lie alike in both classes.
std::optional<Elf32_Ehdr> elfHeaderOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  Elf32_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

std::string architectureOf(const Elf32_Ehdr& header) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(&header.e_machine);
  const bool big = header.e_ident[EI_DATA] == ELFDATA2MSB;
  const int machine = big ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
  const std::map<int, std::string> names = {
      {EM_386, "x86"},       {EM_X86_64, "x86-64"}, {EM_ARM, "Arm"},   {EM_AARCH64, "AArch64"},
      {EM_PPC64, "PowerPC"}, {EM_RISCV, "RISC-V"},  {EM_S390, "s390"},
  };
  return fmt::format(
      "{} ({}-bit{})",
      names.contains(machine) ? names.at(machine) : fmt::format("machine {}", machine),
      header.e_ident[EI_CLASS] == ELFCLASS32 ? 32 : 64, big ? ", big-endian" : "");
}

std::string whyNoLibrary(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    return error ? "cannot be read: " + error.message() : "is not a file";
  }
  const auto header = elfHeaderOf(path);
  if (!header) return "cannot be read: " + errorText(errno);
  if (std::memcmp(header->e_ident, "!<arch>", 7) == 0) {
    return "is a static library; build a shared one";
  }
  if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return "is not a shared library";
  const auto own = elfHeaderOf("/proc/self/exe");
  if (own && architectureOf(*own) != architectureOf(*header)) {
    return fmt::format("is for the wrong architecture: {}, while this program is for {}",
                       architectureOf(*header), architectureOf(*own));
  }
  return header->e_type == ET_DYN ? "" : "is not a shared library";
}

}  // namespace

std::string readLibrary(const Section& section, const std::string& scenario_file) {
  // As from `--set library=$UNSET`. Our own engine would run, and pass for the user's.
  if (const Item& item = section.item("library"); item.isNull() && !item.key.empty()) {
    section.refuse("library", "the value is missing");
  }
  if (!section.values().has("library")) return "";
  const std::string given = pathOf(section.item("library"), scenario_file);
  if (const std::string why = whyNoLibrary(given); !why.empty()) {
    section.refuse("library", fmt::format("{} {}", given, why));
  }
  // Without a slash, the loader would search for it.
  return given.find('/') == std::string::npos ? "./" + given : given;
}

}  // namespace moonquake::harness

#include "harness/lockstep/runtime/store_addresses.h"

#include <asm/prctl.h>

#include <algorithm>
#include <cstring>

#include "harness/lockstep/scheduler/raw_syscall.h"

namespace moonquake::lockstep {
namespace {

constexpr std::size_t kMaxInstructionBytes = 15;
constexpr std::array<std::uint8_t, 11> kLegacyPrefixes{0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                                       0x66, 0x67, 0xf0, 0xf2, 0xf3};
/// In the order of their encoding.
constexpr std::array<int, 16> kGeneralRegisters{
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

/// Reads an instruction's fields in turn.
class InstructionReader {
 public:
  explicit InstructionReader(std::uintptr_t address) : address_(address) {
    lockstepCopy(bytes_.data(), reinterpret_cast<const void*>(address), kMaxInstructionBytes);
  }

  template <typename T = std::uint8_t>
  T take() {
    T value{};
    std::memcpy(&value, bytes_.data() + size_, sizeof value);
    size_ += sizeof value;
    return value;
  }
  std::uintptr_t position() const { return address_ + size_; }

 private:
  std::uintptr_t address_;
  std::size_t size_ = 0;
  std::array<std::uint8_t, 2 * kMaxInstructionBytes> bytes_{};
};

/// What comes before the ModRM byte.
struct Opcode {
  std::uint8_t first = 0;
  /// Bit 0 extends the base register's number, and bit 1 the index's.
  unsigned rex = 0;
  std::uintptr_t segment = 0;
  std::uintptr_t address_mask = UINTPTR_MAX;
};
constexpr std::uint8_t kEvex = 0x62;

Opcode readOpcode(InstructionReader& code) {
  Opcode opcode{code.take()};
  for (; std::ranges::count(kLegacyPrefixes, opcode.first) > 0; opcode.first = code.take()) {
    if (opcode.first == 0x64) raw(SYS_arch_prctl, ARCH_GET_FS, &opcode.segment);
    if (opcode.first == 0x65) raw(SYS_arch_prctl, ARCH_GET_GS, &opcode.segment);
    if (opcode.first == 0x67) opcode.address_mask = UINT32_MAX;
  }
  if ((opcode.first & 0xf0) == 0x40) {
    opcode.rex = opcode.first;
    opcode.first = code.take();
  }
  if (opcode.first == 0x0f) {
    if (const std::uint8_t second = code.take(); second == 0x38 || second == 0x3a) code.take();
  } else if (opcode.first == 0xc5) {  // VEX of two bytes
    code.take<std::uint16_t>();
  } else if (opcode.first == 0xc4 || opcode.first == kEvex) {
    opcode.rex = (code.take() ^ 0xffU) >> 5;
    code.take<std::uint16_t>();
    if (opcode.first == kEvex) code.take();
  }
  return opcode;
}

}  // namespace

StoreAddresses possibleStores(const ucontext_t& context) {
  const auto& registers = context.uc_mcontext.gregs;
  InstructionReader code(registers[REG_RIP]);
  const Opcode opcode = readOpcode(code);
  const auto value_of = [&](unsigned number, unsigned rex_bit) -> std::uintptr_t {
    return registers[kGeneralRegisters[(number & 7) + ((opcode.rex & rex_bit) != 0 ? 8 : 0)]];
  };
  StoreAddresses stores;
  const auto add = [&](std::uintptr_t address) {
    stores.addresses[stores.count++] = opcode.segment + (address & opcode.address_mask);
  };
  add(registers[REG_RSP] - 8);                                                // push and call
  if (opcode.first >= 0xa4 && opcode.first <= 0xab) add(registers[REG_RDI]);  // movs and stos
  if (opcode.first == 0xa2 || opcode.first == 0xa3) {  // mov to an absolute address
    add(code.take<std::uint64_t>());
    return stores;
  }

  const unsigned modrm = code.take();
  const unsigned mode = modrm >> 6;
  if (mode == 3) return stores;
  const bool has_sib = (modrm & 7) == 4;
  const unsigned base = has_sib ? code.take() : modrm;
  std::uintptr_t address = 0;
  if (has_sib && ((base >> 3 & 7) != 4 || (opcode.rex & 2) != 0))
    address = value_of(base >> 3, 2) << (base >> 6);
  if (mode == 0 && (base & 7) == 5) {
    address += code.take<std::int32_t>();
    add(has_sib ? address : address + code.position());
  } else if (mode == 1) {
    // EVEX scales a short displacement by the operand's size.
    const auto displacement = code.take<std::int8_t>();
    for (long scale = 1; scale <= (opcode.first == kEvex ? 64 : 1); scale *= 2)
      add(address + value_of(base, 1) + scale * displacement);
  } else {
    add(address + value_of(base, 1) + (mode == 2 ? code.take<std::int32_t>() : 0));
  }
  return stores;
}

}  // namespace moonquake::lockstep

// Inverts one bit in the destination of a read or a write, with no help from the device.
#pragma once

#include <moonquake/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace moonquake::faultproxy {

std::uint64_t payloadBytes(const ibv_send_wr& work);
/// Whether the CPU can reach its local buffers, as it cannot a GPU's.
bool inHostMemory(const ibv_send_wr& work);

/// A registered copy of a write's payload, with the bit inverted, to be sent in its place.
class DamagedCopy {
 public:
  /// Null if the device will not register it.
  static std::unique_ptr<DamagedCopy> make(Verbs& verbs, ibv_pd* pd, const ibv_send_wr& write,
                                           std::uint64_t bit);
  explicit DamagedCopy(Verbs& verbs) : verbs_(verbs) {}
  ~DamagedCopy();

  DamagedCopy(const DamagedCopy&) = delete;
  DamagedCopy& operator=(const DamagedCopy&) = delete;

  void replacePayloadOf(ibv_send_wr& write);

 private:
  Verbs& verbs_;
  std::vector<std::byte> bytes_;
  ibv_mr* mr_ = nullptr;
  ibv_sge sge_{};
};

/// A bit of a read's local buffer, to be inverted once the read has completed.
struct ReadDamage {
  static ReadDamage locate(const ibv_send_wr& read, std::uint64_t bit);
  void apply() const { *byte ^= mask; }

  std::byte* byte = nullptr;
  std::byte mask{};
  std::uint32_t lkey = 0;
};

}  // namespace moonquake::faultproxy

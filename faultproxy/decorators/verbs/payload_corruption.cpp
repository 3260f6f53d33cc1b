#include "faultproxy/decorators/verbs/payload_corruption.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>

namespace moonquake::faultproxy {
namespace {

std::span<const ibv_sge> pieces(const ibv_send_wr& work) {
  return {work.sg_list, work.num_sge > 0 ? static_cast<std::size_t>(work.num_sge) : 0};
}

std::byte* start(const ibv_sge& piece) { return reinterpret_cast<std::byte*>(piece.addr); }

std::byte maskOf(std::uint64_t bit) { return std::byte{1} << (bit % 8); }

}  // namespace

std::uint64_t payloadBytes(const ibv_send_wr& work) {
  std::uint64_t bytes = 0;
  for (const ibv_sge& piece : pieces(work)) bytes += piece.length;
  return bytes;
}

bool inHostMemory(const ibv_send_wr& work) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return std::ranges::all_of(pieces(work), [page](const ibv_sge& piece) {
    return piece.length == 0 ||
           madvise(start(piece) - piece.addr % page, page, MADV_POPULATE_READ) == 0;
  });
}

std::unique_ptr<DamagedCopy> DamagedCopy::make(Verbs& verbs, ibv_pd* pd, const ibv_send_wr& write,
                                               std::uint64_t bit) {
  auto copy = std::make_unique<DamagedCopy>(verbs);
  std::vector<std::byte>& bytes = copy->bytes_;
  for (const ibv_sge& piece : pieces(write)) {
    bytes.insert(bytes.end(), start(piece), start(piece) + piece.length);
  }
  bytes[bit / 8 % bytes.size()] ^= maskOf(bit);
  copy->mr_ = verbs.regMr(pd, bytes.data(), bytes.size(), 0);
  if (!copy->mr_) return nullptr;
  return copy;
}

DamagedCopy::~DamagedCopy() {
  if (mr_) verbs_.deregMr(mr_);
}

void DamagedCopy::replacePayloadOf(ibv_send_wr& write) {
  sge_ = {reinterpret_cast<std::uintptr_t>(bytes_.data()),
          static_cast<std::uint32_t>(bytes_.size()), mr_->lkey};
  write.sg_list = &sge_;
  write.num_sge = 1;
}

ReadDamage ReadDamage::locate(const ibv_send_wr& read, std::uint64_t bit) {
  std::uint64_t offset = bit / 8 % payloadBytes(read);
  const ibv_sge* piece = read.sg_list;
  for (; offset >= piece->length; ++piece) offset -= piece->length;
  return {start(*piece) + offset, maskOf(bit), piece->lkey};
}

}  // namespace moonquake::faultproxy

#include "faultproxy/decorators/verbs/payload_corruption.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>

namespace moonquake::faultproxy {
namespace {

std::span<const ibv_sge> sgesOf(const ibv_send_wr& wr) {
  return {wr.sg_list, wr.num_sge > 0 ? static_cast<std::size_t>(wr.num_sge) : 0};
}

std::byte* bufferOf(const ibv_sge& sge) { return reinterpret_cast<std::byte*>(sge.addr); }

std::byte maskOf(std::uint64_t bit) { return std::byte{1} << (bit % 8); }

}  // namespace

std::uint64_t payloadBytes(const ibv_send_wr& wr) {
  std::uint64_t bytes = 0;
  for (const ibv_sge& sge : sgesOf(wr)) bytes += sge.length;
  return bytes;
}

bool inHostMemory(const ibv_send_wr& wr) {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return std::ranges::all_of(sgesOf(wr), [page](const ibv_sge& sge) {
    return sge.length == 0 ||
           madvise(bufferOf(sge) - sge.addr % page, page, MADV_POPULATE_READ) == 0;
  });
}

std::unique_ptr<CorruptedWritePayload> CorruptedWritePayload::make(Verbs& verbs, ibv_pd* pd,
                                                                   const ibv_send_wr& write,
                                                                   std::uint64_t bit) {
  auto copy = std::make_unique<CorruptedWritePayload>(verbs);
  std::vector<std::byte>& bytes = copy->bytes_;
  for (const ibv_sge& sge : sgesOf(write)) {
    bytes.insert(bytes.end(), bufferOf(sge), bufferOf(sge) + sge.length);
  }
  bytes[bit / 8 % bytes.size()] ^= maskOf(bit);
  copy->mr_ = verbs.regMr(pd, bytes.data(), bytes.size(), 0);
  if (!copy->mr_) return nullptr;
  return copy;
}

CorruptedWritePayload::~CorruptedWritePayload() {
  if (mr_) verbs_.deregMr(mr_);
}

void CorruptedWritePayload::replacePayloadOf(ibv_send_wr& write) {
  sge_ = {reinterpret_cast<std::uintptr_t>(bytes_.data()),
          static_cast<std::uint32_t>(bytes_.size()), mr_->lkey};
  write.sg_list = &sge_;
  write.num_sge = 1;
}

ReadBitFlip ReadBitFlip::locate(const ibv_send_wr& read, std::uint64_t bit) {
  std::uint64_t offset = bit / 8 % payloadBytes(read);
  const ibv_sge* sge = read.sg_list;
  for (; offset >= sge->length; ++sge) offset -= sge->length;
  return {bufferOf(*sge) + offset, maskOf(bit), sge->lkey};
}

}  // namespace moonquake::faultproxy

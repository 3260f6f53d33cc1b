#include "harness/bench/buffer_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "harness/bench/bench_case.h"

namespace moonquake::bench {
namespace {

constexpr std::uint64_t kChunkSize = 256 << 10;

/// `offset` must be a multiple of 8. The top bit of each byte encodes the role.
void generatePattern(std::span<std::byte> bytes, std::uint64_t offset, BufferRole role) {
  constexpr std::uint64_t kTopBits = 0x8080'8080'8080'8080;
  const auto word_at = [offset, role](std::size_t at) {
    std::uint64_t word = (offset + at + 1) * 0x9E37'79B9'7F4A'7C15;
    word ^= word >> 29;
    return role == BufferRole::kSource ? word | kTopBits : word & ~kTopBits;
  };
  std::size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    const std::uint64_t word = word_at(at);
    std::memcpy(bytes.data() + at, &word, 8);
  }
  const std::uint64_t last = word_at(at);
  std::memcpy(bytes.data() + at, &last, bytes.size() - at);
}

}  // namespace

std::vector<BufferLayout::OffsetPair> BufferLayout::offsetPairs() const {
  std::uint64_t step = buffers * 5 / 8;
  while (std::gcd(step, buffers) != 1) ++step;
  std::vector<OffsetPair> pairs(buffers);
  for (std::uint64_t i = 0; i < buffers; ++i) {
    pairs[i] = {i * stride(), i * step % buffers * stride()};
  }
  return pairs;
}

void HostBufferAccessor::writeAt(std::uint64_t offset, std::span<const std::byte> bytes) {
  std::memcpy(base_ + offset, bytes.data(), bytes.size());
}

void HostBufferAccessor::readAt(std::uint64_t offset, std::span<std::byte> bytes) {
  std::memcpy(bytes.data(), base_ + offset, bytes.size());
}

void fillPattern(BufferAccessor& storage, const BufferLayout& layout, BufferRole role) {
  std::vector<std::byte> chunk;
  for (std::uint64_t at = 0; at < layout.bytes(); at += chunk.size()) {
    chunk.resize(std::min(kChunkSize, layout.bytes() - at));
    generatePattern(chunk, at, role);
    storage.writeAt(at, chunk);
  }
}

void verifyPattern(BufferAccessor& destination, const BufferLayout& layout) {
  std::vector<std::byte> expected;
  std::vector<std::byte> found;
  for (const auto [from, to] : layout.offsetPairs()) {
    for (std::uint64_t at = 0; at < layout.stride(); at += found.size()) {
      found.resize(std::min(kChunkSize, layout.stride() - at));
      expected.resize(found.size());
      const std::uint64_t moved = std::min(found.size(), layout.size - std::min(at, layout.size));
      if (moved < found.size()) generatePattern(expected, to + at, BufferRole::kDestination);
      generatePattern(std::span(expected).first(moved), from + at, BufferRole::kSource);
      destination.readAt(to + at, found);
      if (std::memcmp(found.data(), expected.data(), found.size()) == 0) continue;
      const std::uint64_t wrong = at + (std::ranges::mismatch(found, expected).in1 - found.begin());
      throw CaseFailed(fmt::format("byte {} of buffer {} is wrong{}", wrong, to / layout.stride(),
                                   wrong < layout.size ? "" : ", past the request's end"));
    }
  }
}

}  // namespace moonquake::bench

#include "harness/bench/buffer_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "harness/bench/case_errors.h"

namespace moonquake::bench {
namespace {

constexpr std::uint64_t kPiece = 256 << 10;

/// `offset` is a multiple of 8. The top bit of each byte tells the role.
void draw(std::span<std::byte> bytes, std::uint64_t offset, Role role) {
  constexpr std::uint64_t kTopBits = 0x8080'8080'8080'8080;
  const auto word_at = [offset, role](std::size_t at) {
    std::uint64_t word = (offset + at + 1) * 0x9E37'79B9'7F4A'7C15;
    word ^= word >> 29;
    return role == Role::kSource ? word | kTopBits : word & ~kTopBits;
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

std::vector<Layout::Move> Layout::moves() const {
  std::uint64_t step = buffers * 5 / 8;
  while (std::gcd(step, buffers) != 1) ++step;
  std::vector<Move> list(buffers);
  for (std::uint64_t i = 0; i < buffers; ++i) {
    list[i] = {i * stride(), i * step % buffers * stride()};
  }
  return list;
}

void HostSurface::put(std::uint64_t offset, std::span<const std::byte> bytes) {
  std::memcpy(base_ + offset, bytes.data(), bytes.size());
}

void HostSurface::get(std::uint64_t offset, std::span<std::byte> bytes) {
  std::memcpy(bytes.data(), base_ + offset, bytes.size());
}

void paint(Surface& surface, const Layout& layout, Role role) {
  std::vector<std::byte> piece;
  for (std::uint64_t at = 0; at < layout.bytes(); at += piece.size()) {
    piece.resize(std::min(kPiece, layout.bytes() - at));
    draw(piece, at, role);
    surface.put(at, piece);
  }
}

void verify(Surface& destination, const Layout& layout) {
  std::vector<std::byte> expected;
  std::vector<std::byte> found;
  for (const auto [from, to] : layout.moves()) {
    for (std::uint64_t at = 0; at < layout.stride(); at += found.size()) {
      found.resize(std::min(kPiece, layout.stride() - at));
      expected.resize(found.size());
      const std::uint64_t moved = std::min(found.size(), layout.size - std::min(at, layout.size));
      if (moved < found.size()) draw(expected, to + at, Role::kDestination);
      draw(std::span(expected).first(moved), from + at, Role::kSource);
      destination.get(to + at, found);
      if (std::memcmp(found.data(), expected.data(), found.size()) == 0) continue;
      const std::uint64_t wrong = at + (std::ranges::mismatch(found, expected).in1 - found.begin());
      throw Broken(fmt::format("byte {} of buffer {} is wrong{}", wrong, to / layout.stride(),
                               wrong < layout.size ? "" : ", past the request's end"));
    }
  }
}

}  // namespace moonquake::bench

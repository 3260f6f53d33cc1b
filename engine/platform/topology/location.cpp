#include "engine/platform/topology/location.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

namespace moonquake {
namespace {

int numberAfter(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return -1;
  text.remove_prefix(prefix.size());
  int number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::max(number, -1) : -1;
}

}  // namespace

int numaNodeOf(std::string_view location) { return numberAfter("cpu:", location); }
int gpuOf(std::string_view location) { return numberAfter("cuda:", location); }
std::string gpuLocation(int gpu) { return "cuda:" + std::to_string(gpu); }

// hwloc's equivalent call needs a loaded topology, and queries every page.
std::string findHostLocation(std::uint64_t base, std::uint64_t length) {
  constexpr std::uint64_t kSamples = 16;
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t first = base / page;
  const std::uint64_t pages = (base + length - 1) / page - first + 1;
  const std::uint64_t count = std::min(pages, kSamples);
  std::array<void*, kSamples> addresses{};
  // Each sample is offset by one more page, so that the stride cannot hide an interleaved policy.
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t stride = pages / count;
    addresses[i] = reinterpret_cast<void*>((first + i * stride + i % stride) * page);
  }
  std::array<int, kSamples> nodes{};
  if (syscall(SYS_move_pages, 0, count, addresses.data(), nullptr, nodes.data(), 0) != 0) {
    return std::string(kAnyLocation);
  }
  int found = -1;
  for (const int node : std::span(nodes).first(count)) {
    if (node < 0) continue;
    if (found >= 0 && node != found) return std::string(kAnyLocation);
    found = node;
  }
  return found < 0 ? std::string(kAnyLocation) : "cpu:" + std::to_string(found);
}

void preferNumaNode(int node, void* pages, std::uint64_t length) {
  constexpr int kMaxNodes = 1024;
  constexpr int kBitsInAWord = 64;
  if (node >= kMaxNodes) return;
  std::array<std::uint64_t, kMaxNodes / kBitsInAWord> nodes{};
  nodes[node / kBitsInAWord] = std::uint64_t{1} << (node % kBitsInAWord);
  // The kernel reads one bit fewer than `maxnode` says.
  syscall(SYS_mbind, pages, length, MPOL_PREFERRED, nodes.data(), std::uint64_t{kMaxNodes + 1}, 0);
}

}  // namespace moonquake

// A buffer's location: "cpu:N" for a NUMA node, "cuda:N" for a GPU, or any other label.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace moonquake {

inline constexpr std::string_view kAnyLocation = "*";

/// Each returns -1 for a location of another kind.
int numaNodeOf(std::string_view location);
int gpuOf(std::string_view location);

std::string gpuLocation(int gpu);

/// Asks the kernel where a sample of the pages lie, without touching them. Returns `kAnyLocation`
/// if they lie on several nodes, or if none is resident yet.
std::string findHostLocation(std::uint64_t base, std::uint64_t length);
/// Pages that are not yet resident will be allocated on that node, if it exists and has free
/// memory.
void preferNumaNode(int node, void* pages, std::uint64_t length);

}  // namespace moonquake

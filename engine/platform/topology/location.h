// A buffer's location: "cpu:N" for a NUMA node, "cuda:N" for a GPU, or any other label.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace moonquake {

inline constexpr std::string_view kAnyLocation = "*";

/// Each is -1 for a location that does not name one.
int numaNodeOf(std::string_view location);
int gpuOf(std::string_view location);

std::string gpuLocation(int gpu);

/// Asks the kernel about a sample of the pages, and touches none. It is `kAnyLocation` if they lie
/// on several nodes, or none is in memory yet.
std::string findHostLocation(std::uint64_t base, std::uint64_t length);
/// Pages that are not yet in memory will come from that node, if it exists and has room.
void preferNumaNode(int node, void* pages, std::uint64_t length);

}  // namespace moonquake

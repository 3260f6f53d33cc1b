#include "engine/platform/os/fork_depth.h"

#include <pthread.h>

#include <atomic>

namespace moonquake {

std::uint32_t forkDepth() {
  static std::atomic<std::uint32_t> depth{0};
  [[maybe_unused]] static const int kForkHandlers =
      pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth.load(std::memory_order_relaxed);
}

}  // namespace moonquake

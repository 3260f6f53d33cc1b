#pragma once

#include <memory>

namespace moonquake {

/// Keeps an object until the process ends, for memory that a device or the kernel may still write.
/// It stays reachable, so a leak checker does not report it. Thread-safe.
void leak(std::shared_ptr<void> object);

}  // namespace moonquake

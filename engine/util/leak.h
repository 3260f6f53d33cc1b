#pragma once

#include <memory>

namespace moonquake {

/// Keeps an object alive until the process exits, for memory that a device or the kernel may still
/// write. The object stays reachable, so a leak checker does not report it. Thread-safe.
void leak(std::shared_ptr<void> object);

}  // namespace moonquake

#pragma once

#include <string_view>

namespace moonquake {

/// Whether an entry of a port's GID table belongs to another network namespace, as the host's
/// entries do inside a pod. NVIDIA's kernel modules report such an entry to libibverbs and then
/// refuse to connect from it. Only the device's folder in sysfs shows it as empty.
bool isForeignGid(std::string_view device_folder, int port, int index);

}  // namespace moonquake

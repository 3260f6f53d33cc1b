#pragma once

#include <string_view>

namespace moonquake {

/// Whether an entry of a port's GID table is another network namespace's, as the host's is in a
/// pod. NVIDIA's kernel modules report such an entry to libibverbs and then refuse to connect from
/// it; only the device's folder in sysfs shows it as empty.
bool isForeignGid(std::string_view device_folder, int port, int index);

}  // namespace moonquake

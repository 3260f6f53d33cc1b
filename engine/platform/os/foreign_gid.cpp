#include "engine/platform/os/foreign_gid.h"

#include <fmt/core.h>

#include <fstream>
#include <string>

namespace moonquake {

bool isForeignGid(std::string_view device_folder, int port, int index) {
  std::string shown;
  std::ifstream(fmt::format("{}/ports/{}/gids/{}", device_folder, port, index)) >> shown;
  return shown == "0000:0000:0000:0000:0000:0000:0000:0000";
}

}  // namespace moonquake

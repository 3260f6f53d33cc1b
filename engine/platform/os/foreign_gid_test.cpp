#include "engine/platform/os/foreign_gid.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace moonquake {
namespace {

TEST(ForeignGid, IsOneThatSysfsShowsAsZeros) {
  const std::string device = testing::TempDir() + "moonquake-sysfs-" + std::to_string(getpid());
  std::filesystem::create_directories(device + "/ports/1/gids");
  std::ofstream(device + "/ports/1/gids/3") << "0000:0000:0000:0000:0000:0000:0000:0000\n";
  std::ofstream(device + "/ports/1/gids/7") << "0000:0000:0000:0000:0000:ffff:c000:0201\n";
  EXPECT_TRUE(isForeignGid(device, 1, 3));
  EXPECT_FALSE(isForeignGid(device, 1, 7));
  std::filesystem::remove_all(device);
  EXPECT_FALSE(isForeignGid(device, 1, 3));
}

}  // namespace
}  // namespace moonquake

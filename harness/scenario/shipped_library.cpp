#include "harness/scenario/shipped_library.h"

#include <filesystem>

namespace moonquake::harness {

std::string shippedLibraryPath(const std::string& name) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path bin = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  const fs::path built = (bin / "../lib/moonquake" / name).lexically_normal();
  if (fs::exists(built, ignored)) return built;
  return (bin / MOONQUAKE_BIN_TO_LIB / "moonquake" / name).lexically_normal();
}

}  // namespace moonquake::harness

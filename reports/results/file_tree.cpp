#include "reports/results/file_tree.h"

#include <algorithm>
#include <system_error>

namespace moonquake::reports {

bool isHidden(const std::filesystem::path& path) {
  return path.filename().native().starts_with('.');
}

std::vector<std::string> filesUnder(const std::string& folder,
                                    const std::function<bool(const std::filesystem::path&)>& skip) {
  std::vector<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    std::error_code ignored;  // Opening the file gives a better message.
    if (skip(entry->path())) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace moonquake::reports
